"""Knowledge and learnings. Every conversation's prompt includes them, so only an Operator's turns write them."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from entities.capabilities.memory import notebook
from entities.capabilities.memory.text import STORABLE
from entities.interface import Arguments, Commit, Context, Family, Offer, Refused, Switch, ToolError, Tx, tool
from entities.turn.prompt import headed

MAX_LEARNINGS_BYTES = 2**20

Title = Annotated[str, Field(min_length=1, max_length=100), STORABLE]


class KnowledgeSettings(Switch):
    path: ClassVar[str] = "knowledge"

    sections: dict[str, str] = Field(
        {}, description="In every prompt, with or without the grant. The Entity can't change them."
    )
    max_chars: int = Field(12_000, ge=0, description="Of all the sections that the Entity writes.")


class UpdateKnowledge(Arguments):
    action: Literal["add", "update", "remove"] = Field(
        description="`add` starts a section or adds to its end; `update` replaces its text."
    )
    section: Title
    content: Annotated[str, STORABLE] | None = None


class RecordLearning(Arguments):
    category: Title
    content: Annotated[str, Field(min_length=1, max_length=2000), STORABLE]


def _operators_only(ctx: Context, call: object) -> None:
    if ctx.origin.role != "operator":
        raise Refused("Every conversation would see this, so only an Operator may have it written.")


@tool(UpdateKnowledge, repeatable=True, gate=_operators_only)
async def update_knowledge(ctx: Context, call: UpdateKnowledge) -> Commit:
    """Change a section of your knowledge, which is in your prompt in every conversation. Only for an Operator."""
    entity, settings, asked = ctx.entity.id, ctx.entity.section(KnowledgeSettings), _title(call.section)
    if asked.casefold() in (_title(title).casefold() for title in settings.sections):
        raise Refused(f"The section {asked!r} is locked: it is part of your declaration.")
    if call.action != "remove" and not call.content:
        raise ToolError(f"`{call.action}` needs `content`.")

    def change(tx: Tx) -> str:
        sections = _sections(tx, entity)
        title = next((title for title in sections if title.casefold() == asked.casefold()), asked)
        before, old = _size(sections), sections.pop(title, "")
        if call.action == "remove" and not old:
            raise ToolError(f"There is no section {title!r}. Yours: {', '.join(sections) or 'none'}.")
        tx.run("DELETE FROM knowledge WHERE entity = ? AND section = ?", entity, title)
        if call.action == "remove":
            return f"Removed {title!r}."
        content = f"{old if call.action == 'add' else ''}\n{call.content}".strip()
        if (size := _size(sections | {title: content})) > max(settings.max_chars, before):
            raise ToolError(
                f"Your knowledge would have {size:,} characters, and may have {settings.max_chars:,} "
                "(knowledge.max_chars). Shorten or remove a section first."
            )
        tx.run("INSERT INTO knowledge (entity, section, content) VALUES (?, ?, ?)", entity, title, content)
        return f"Saved {title!r}."

    return Commit(change)


@tool(RecordLearning, repeatable=True, gate=_operators_only)
async def record_learning(ctx: Context, call: RecordLearning) -> str:
    """Note a lesson in LEARNINGS.md, so that you apply it in every conversation. Only for an Operator."""
    path, today = ctx.folder / "LEARNINGS.md", datetime.fromtimestamp(ctx.site.clock(), UTC).date()
    known = await asyncio.to_thread(notebook.entries, path, MAX_LEARNINGS_BYTES)
    if any(entry.text == call.content for entry in known):  # which also makes it safe to repeat
        return "That is already in LEARNINGS.md."
    entry = notebook.Entry(f"{call.category} ({today})", call.content)
    await asyncio.to_thread(notebook.append, path, entry, MAX_LEARNINGS_BYTES)
    return "Recorded in LEARNINGS.md."


def _title(text: str) -> str:
    return " ".join(text.split()).lstrip("# ") or text


def _sections(tx: Tx, entity: str) -> dict[str, str]:
    rows = tx.all("SELECT section, content FROM knowledge WHERE entity = ?", entity)
    return dict(sorted((row["section"], row["content"]) for row in rows))


def _size(sections: dict[str, str]) -> int:
    return sum(len(title) + len(content) for title, content in sections.items())


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    locked = ctx.entity.section(KnowledgeSettings).sections
    written = await ctx.site.store.read(_sections, ctx.entity.id)
    own = {title: content for title, content in written.items() if title not in locked}
    return Offer(notes={"Knowledge that you wrote down": headed(own)})


FAMILY = Family(
    "Standing knowledge and lessons, which an Operator has it write and every conversation sees.",
    [update_knowledge, record_learning],
    switch=KnowledgeSettings,
    offer=_offer,
)
