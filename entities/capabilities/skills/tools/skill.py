"""Skills: each granted one is named in the prompt, and read when it is needed."""

import posixpath
from collections.abc import Sequence

from pydantic import Field

from entities.catalog.skills import MAIN_FILE, Skill
from entities.interface import Arguments, Context, Family, Offer, Refused, Row, ToolError, Tx, excerpt, tool

_GRANTED = (
    "FROM documents JOIN grants ON grants.name = 'skill:' || documents.name "
    "WHERE documents.kind = 'skill' AND grants.entity = ?"
)


class ReadSkill(Arguments):
    name: str = Field(max_length=200)
    file: str | None = Field(
        None, max_length=1000, description="One of its files. Default: its instructions."
    )
    offset: int = Field(0, ge=0, description="Where to read on, if the text was cut.")


@tool(ReadSkill, repeatable=True)
async def read_skill(ctx: Context, call: ReadSkill) -> str:
    """Read a skill's instructions, or a file that comes with it."""
    skill = await ctx.site.store.read(_load, ctx.entity.id, call.name.strip().lower().removeprefix("skill:"))
    if skill.fault:
        raise ToolError(f"{skill.name} can't be used until an Operator mends its {MAIN_FILE}: {skill.fault}")
    path = posixpath.normpath(call.file or MAIN_FILE)
    if path.lower() == MAIN_FILE.lower():
        return excerpt(ctx, _instructions(skill), call.offset)
    if path in skill.files:
        return excerpt(ctx, skill.files[path], call.offset)
    if path in skill.left_out:
        raise ToolError(f"{path} was not stored with the skill: {skill.left_out[path]}.")
    raise ToolError(f"{skill.name} has no file {path!r}. Its files: {', '.join(skill.files) or 'none'}.")


def _load(tx: Tx, entity: str, name: str) -> Skill:
    """The tool runner lets the tool through for any skill's grant, so this one's is checked here, at each call."""
    granted = tx.column(f"SELECT documents.name {_GRANTED} ORDER BY 1", entity)
    query = f"SELECT body {_GRANTED} AND documents.name = ?"
    body = tx.value(query, entity, name) if name in granted else None
    if body is None:
        raise Refused(f"You have no skill {name!r}. Yours: {', '.join(granted) or 'none'}.", gate="grant")
    return Skill.model_validate_json(body)


def _instructions(skill: Skill) -> str:
    parts = [skill.body or skill.description]
    if skill.compatibility:
        parts.append(f"It needs: {skill.compatibility}")
    if skill.files:
        listed = "".join(f"\n- {path}" for path in skill.files)
        parts.append(f"Its files are not in your workspace. Read one with read_skill's `file`:{listed}")
    return "\n\n".join(parts)


def _descriptions(tx: Tx, entity: str) -> list[Row]:
    """Picked out by the store, so that no turn starts by loading every skill's files."""
    picked = (
        "body::json ->> 'description'" if tx.dialect == "postgres" else "json_extract(body, '$.description')"
    )
    return tx.all(f"SELECT documents.name, {picked} AS description {_GRANTED} ORDER BY 1", entity)


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    rows = await ctx.site.store.read(_descriptions, ctx.entity.id)
    usable = [row for row in rows if row["name"] in targets and row["description"]]
    listed = "".join(f"\n- {row['name']}: {row['description']}" for row in usable)
    if not listed:
        return Offer()
    return Offer(prompt=f"Your skills. When a task fits one, first read it with read_skill:{listed}")


FAMILY = Family(
    "Instructions that an Entity reads when a task calls for them.", [read_skill], targeted=True, offer=_offer
)
