import json
import re
from pathlib import Path

import pytest

from cluster.scripted import Step
from entities.base.errors import Refused, ToolError
from entities.capabilities.skills.tools.skill import FAMILY, read_skill
from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.catalog.skills import Skill
from tests.support.direct_calls import call, context

pytestmark = pytest.mark.on_both_stores

SKILLS = [
    Skill(
        name="notes",
        description='Writes "notes" 📝',
        compatibility="git",
        body="Group by area.",
        files={"references/style.md": "Be brief.", "long.txt": "x" * 20_000 + "end"},
        left_out={"logo.png": "not UTF-8 text"},
    ),
    Skill(name="tea", description="Makes tea", body="Boil water."),
    Skill(name="payroll", description="Pays people", body="Confidential."),
]


@pytest.fixture
async def ctx(site):
    def store(tx):
        tx.many(
            "INSERT INTO documents VALUES ('skill', ?, ?)", [(s.name, s.model_dump_json()) for s in SKILLS]
        )
        tx.run("INSERT INTO documents VALUES ('template', 'tea', '{}')")
        tx.many(
            "INSERT INTO entities (id, name, source, base_dir) VALUES (?, '', 'api', '')", [["ada"], ["bo"]]
        )
        grants = [
            ("ada", "skill:notes"),
            ("ada", "skill:tea"),
            ("ada", "skill:gone"),
            ("bo", "skill:payroll"),
        ]
        tx.many("INSERT INTO grants VALUES (?, ?)", grants)

    await site.store.write(store)
    return context(site)


async def test_the_prompt_has_only_names_and_descriptions_of_granted_skills(ctx):
    offer = await FAMILY.offer(ctx, ["tea", "notes", "gone"])
    assert offer.prompt.splitlines()[1:] == ['- notes: Writes "notes" 📝', "- tea: Makes tea"]
    assert (await FAMILY.offer(ctx, ["gone"])).prompt is None


async def test_instructions_and_files_are_read_on_demand(ctx):
    assert await call(read_skill, ctx, name="Tea", file="SKILL.md") == "Boil water."
    instructions = await call(read_skill, ctx, name="notes")
    assert instructions.startswith("Group by area.\n\nIt needs: git")
    assert "\n- references/style.md" in instructions
    assert await call(read_skill, ctx, name="notes", file="./references/style.md") == "Be brief."
    assert "offset=" in await call(read_skill, ctx, name="notes", file="long.txt")
    assert await call(read_skill, ctx, name="notes", file="long.txt", offset=20_000) == "end"


async def test_a_file_that_is_not_there_is_explained(ctx):
    with pytest.raises(ToolError, match=r"Its files: references/style\.md, long\.txt"):
        await call(read_skill, ctx, name="notes", file="../payroll/SKILL.md")
    with pytest.raises(ToolError, match="not stored with the skill: not UTF-8 text"):
        await call(read_skill, ctx, name="notes", file="logo.png")


async def test_a_skill_that_is_not_granted_looks_like_one_that_does_not_exist(ctx):
    for name in ("payroll", "nothing", "gone", "%", "a\0"):
        with pytest.raises(Refused) as refusal:
            await call(read_skill, ctx, name=name)
        assert (str(refusal.value), refusal.value.gate) == (
            f"You have no skill {name!r}. Yours: notes, tea.",
            "grant",
        )


async def test_a_revocation_holds_from_the_next_call(ctx):
    assert await call(read_skill, ctx, name="tea") == "Boil water."
    await ctx.site.store.write(lambda tx: tx.run("DELETE FROM grants WHERE name = 'skill:tea'"))
    with pytest.raises(Refused, match=r"Yours: notes\."):
        await call(read_skill, ctx, name="tea")


async def test_the_manuals_skill_is_applied_read_and_revoked_in_mid_turn(stage, tmp_path):
    manual = (Path(__file__).parents[4] / "docs/tools/skills.md").read_text()
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL))
    for path, text in {
        "default.yaml": json.dumps({"inference": stage.inference}),
        "entities/ada.yaml": examples["yaml"],
        "skills/release-notes/SKILL.md": examples["markdown"],
        "skills/release-notes/references/style.md": "Be brief.",
        "skills/tea/SKILL.md": "---\nname: tea\ndescription: Makes tea\n---\nBoil water.",
    }.items():
        (tmp_path / "fleet" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fleet" / path).write_text(text)
    await apply(stage.site.store, load([tmp_path / "fleet"], tmp_path))

    async def swap_grants_and_read_on(request):
        await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["skill:tea"]})
        return Step(calls=[("read_skill", {"name": "release-notes", "file": "references/style.md"})])

    stage.will(Step(calls=[("read_skill", {"name": "release-notes"})]), swap_grants_and_read_on, "done")
    assert (await stage.send())["reply"] == "done"

    first = json.dumps(stage.model.requests[0])
    assert "release-notes: Writes release notes." in first
    assert not re.search("Group the changes|Makes tea", first)
    read, refused = await stage.events("tool_result")
    assert read["text"].startswith("Group the changes by area")
    assert refused["text"] == "You have no skill 'release-notes'. Yours: tea."


async def test_a_broken_skill_is_not_offered_and_says_why(ctx):
    broken = Skill(name="gone", description="", body="", left_out={"SKILL.md": "not text"})
    sql = "INSERT INTO documents VALUES ('skill', 'gone', ?)"
    await ctx.site.store.write(lambda tx: tx.run(sql, broken.model_dump_json()))
    assert "gone" not in (await FAMILY.offer(ctx, ["tea", "gone"])).prompt
    with pytest.raises(ToolError, match=r"mends its SKILL\.md: not text"):
        await call(read_skill, ctx, name="gone")
