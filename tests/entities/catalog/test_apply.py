import subprocess
import sys

import pytest

from entities.base.errors import ConfigError, Conflict
from entities.base.origin import Origin
from entities.capabilities.web.tools.search_web import SearchSettings
from entities.catalog import entities, grants
from entities.catalog.apply import apply
from entities.catalog.changes import Changes
from entities.catalog.files import load
from entities.store import inbox
from entities.store.declarations import granted, load_declaration, load_settings, revision
from tests.support.folders import SKILL

pytestmark = pytest.mark.on_both_stores

SERVER = "mcp_servers: {find: {url: 'https://h/mcp'}}"
AS_OPERATOR = {"role": "operator", "person": "op"}


def everything(tx):
    tables = ("fleet", "documents", "entities", "grants", "servers")
    return {table: sorted(tx.all(f"SELECT * FROM {table}"), key=repr) for table in tables}


async def test_what_was_applied_is_read_back_merged(applying, store, folder):
    changes = await applying({
        "default.yaml": f"runtime: {{max_awake: 7}}\ntools: {{search_web: {{timeout: 3}}}}\n{SERVER}",
        "templates/guard.yaml": "name: Guard\ngrants: [current_time]",
        "ada.yaml": "extends: guard\nvalues: [Ünï 😀]",
    })  # fmt: skip
    assert Changes.model_validate_json(changes.model_dump_json()).lines() == [
        "+ default.yaml",
        "+ template guard",
        "+ server find",
        "+ entity ada: +current_time",
        "Entities: 1 added.",
    ]
    ada = await store.read(load_declaration, "ada")
    assert (ada.name, ada.values, ada.mcp_servers, ada.base_dir) == ("Guard", ["Ünï 😀"], {}, folder.root)
    assert ada.section(SearchSettings).timeout == 3
    assert (await store.read(load_settings)).runtime.max_awake == 7
    assert await store.read(load_declaration, "bob") is await store.read(revision, "bob") is None


async def test_only_a_real_change_moves_a_revision(applying, store):
    await applying({"default.yaml": SERVER, "ada.yaml": "name: Ada\nvalues: [a]", "bob.yaml": "name: Bob"})
    before, bob = await store.read(everything), await store.read(revision, "bob")
    assert (await applying({"ada.yaml": "# reordered\nvalues:\n- a\nname: 'Ada'"})).lines() == ["No changes."]
    assert await store.read(everything) == before

    ada = await store.read(revision, "ada")
    changes = await applying({"ada.yaml": "name: Ada\nvalues: [a]\ninference: {base_url: 'http://u:pw@h'}"})
    assert changes.lines() == ["~ entity ada: inference.base_url", "Entities: 1 changed, 1 unchanged."]
    assert await store.read(revision, "ada") != ada
    assert await store.read(revision, "bob") == bob
    await applying({"default.yaml": "values: [b]"})
    assert await store.read(revision, "bob") != bob


async def test_a_dry_run_or_a_mistake_changes_nothing(applying, store):
    await applying({"ada.yaml": "name: Ada"})
    before = await store.read(everything)
    changes = await applying(
        {"ada.yaml": None, "default.yaml": SERVER, "bob.yaml": "{}"}, prune=True, dry_run=True
    )
    assert (changes.entities("added"), changes.entities("removed")) == (["bob"], ["ada"])
    with pytest.raises(ConfigError, match=r"zed\.yaml:1"):
        await applying({"zed.yaml": "nme: Zed"}, prune=True)
    with pytest.raises(ConfigError, match="declares nothing"):
        await applying({"zed.yaml": None, "ada.yaml": ""}, prune=True)
    assert await store.read(everything) == before


async def test_a_changed_template_reaches_all_who_extend_it(applying, store):
    await applying({"default.yaml": "values: [a]", "templates/t.yaml": "grants: [shell]"})
    await applying({"ada.yaml": "extends: t"}, alone=True)
    await store.write(entities.put, "bob", {"extends": "t"}, base_dir="/", role="operator")
    await applying({"templates/t.yaml": "name: T\ngrants: [code]"}, alone=True)
    for id in ("ada", "bob"):
        entity = await store.read(load_declaration, id)
        assert (entity.name, entity.values, await store.read(granted, id)) == ("T", ["a"], ["code"])


async def test_a_template_that_would_break_a_stored_entity_is_refused(applying):
    await applying({"templates/t.yaml": SERVER, "ada.yaml": "extends: t\nmcp_servers: {find: {timeout: 5}}"})
    with pytest.raises(ConfigError, match=r"the stored Entity ada: mcp_servers\.find: a server needs"):
        await applying({"templates/t.yaml": "name: T"}, alone=True)


async def test_only_the_grants_that_changed_in_the_file_change(applying, store):
    await applying({"ada.yaml": "grants: [shell, code, current_time]"})
    await store.write(grants.replace, "ada", ["code", "current_time", "files"], **AS_OPERATOR)
    await applying({"ada.yaml": "name: Ada\ngrants: [shell, current_time, fetch_url]"})
    assert await store.read(granted, "ada") == ["current_time", "fetch_url", "files"]


async def test_pruning_takes_only_what_came_from_files_and_keeps_its_data(applying, store):
    await applying({"ada.yaml": "grants: [shell]", "bob.yaml": "{}"})
    await store.write(entities.put, "cy", {}, base_dir="/", role="operator")
    await store.write(
        inbox.enqueue, "entity/ada", "m", "message", {"text": "hi"}, Origin("p", "guest"), now=1
    )
    assert (await applying({"ada.yaml": None})).entities("removed") == []
    assert (await applying({}, prune=True)).entities("removed") == ["ada"]
    assert [id for id in ("ada", "bob", "cy") if await store.read(revision, id)] == ["bob", "cy"]
    assert await store.read(granted, "ada") == []
    assert await store.read(lambda tx: tx.column("SELECT cancelling FROM inbox")) == [1]
    with pytest.raises(Conflict, match="--restore"):
        await applying({"ada.yaml": "grants: [shell]"})
    assert (await applying({}, restore=True)).entities("added") == ["ada"]
    assert await store.read(granted, "ada") == ["shell"]


async def test_pruning_takes_the_templates_and_skills_that_nobody_needs(applying, store, folder):
    templates = {"templates/base.yaml": "", "templates/t.yaml": "extends: base", "templates/idle.yaml": ""}
    await applying(templates | {"skills/notes/SKILL.md": SKILL, "ada.yaml": "{}"})
    await store.write(entities.put, "cy", {"extends": "t"}, base_dir="/", role="operator")
    await store.write(grants.replace, "cy", ["skill:notes"], **AS_OPERATOR)
    assert (await applying({"ada.yaml": "{}"}, alone=True, prune=True)).changes == []
    folder.write(dict.fromkeys([*templates, "skills/notes/SKILL.md"]))
    (folder.root / "skills/notes").rmdir()
    assert {change.line() for change in (await applying({}, prune=True)).changes} == {
        "- template idle",
        "- skill notes",
    }
    assert await store.read(granted, "cy") == []


async def test_a_server_that_leaves_default_yaml_takes_its_grants_along(applying, store):
    await applying({"default.yaml": SERVER, "ada.yaml": "grants: ['mcp:find', shell]", "bob.yaml": "{}"})
    await store.write(grants.replace, "bob", ["mcp:find/one"], **AS_OPERATOR)
    with pytest.raises(ConfigError, match="names no server"):
        await applying({"default.yaml": ""})
    await applying({"default.yaml": ""}, alone=True)
    assert (await store.read(granted, "ada"), await store.read(granted, "bob")) == (["shell"], [])
    await applying({"default.yaml": SERVER})
    assert await store.read(granted, "ada") == ["mcp:find", "shell"]


async def test_a_server_can_move_into_an_entitys_file_and_out_of_the_fleet(applying, store):
    await applying({"default.yaml": SERVER, "ada.yaml": "grants: ['mcp:find']"})
    await applying({"default.yaml": "", "ada.yaml": SERVER})
    assert await store.read(granted, "ada") == ["mcp:find"]
    await store.write(grants.replace, "ada", ["mcp:find/one"], **AS_OPERATOR)
    await applying({"ada.yaml": "{}"})
    assert await store.read(granted, "ada") == []


async def test_a_file_names_only_an_operators_servers(applying, register):
    await register("find")
    await register("theirs", owner="player")
    await applying({"ada.yaml": "grants: ['mcp:find']"})
    with pytest.raises(ConfigError, match="names no server"):
        await applying({"ada.yaml": "grants: ['mcp:theirs']"})
    with pytest.raises(ConfigError, match="registered through the API"):
        await applying({"default.yaml": SERVER}, alone=True)


class Interrupted:
    """A store in which something else commits just before each write."""

    def __init__(self, store, others):
        self.read, self._store, self._others = store.read, store, iter(others)

    async def write(self, *args):
        if document := next(self._others, None):
            await self._store.write(entities.put, "cy", document, base_dir="/", role="operator")
        return await self._store.write(*args)


async def test_a_plan_on_a_catalog_that_has_changed_is_made_again(applying, store, folder):
    await applying({"templates/t.yaml": "grants: [shell]"})
    bundle = folder.write({"templates/t.yaml": "grants: [code]"}).bundle()
    with pytest.raises(Conflict):
        await apply(Interrupted(store, ({"name": f"n{n}"} for n in range(99))), bundle)
    await apply(Interrupted(store, [{"extends": "t"}]), bundle)
    assert await store.read(granted, "cy") == ["code"]


async def test_more_entities_than_one_statement_holds(applying, store, folder):
    many = "".join(f"---\n{{id: n{n}, extends: t}}\n" for n in range(2100))
    changes = await applying({"templates/t.yaml": "grants: [shell]", "many.yaml": many})
    assert changes.lines()[-2:] == ["… and 1,901 more", "Entities: 2,100 added."]
    await applying({"templates/t.yaml": "grants: [code]"}, alone=True)
    assert await store.read(lambda tx: tx.column("SELECT name FROM grants")) == ["code"] * 2100
    assert len((await applying({"many.yaml": None}, prune=True)).entities("removed")) == 2100


async def test_relative_paths_do_not_follow_the_folder_that_the_command_ran_in(applying, store, folder):
    await applying({"ada.yaml": "{}"})
    changes = await apply(store, load([folder.root], folder.root.parent))
    assert changes.changes == []


def test_waking_imports_no_yaml_and_no_family():
    code = "import sys, entities.runtime.entity; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert [name for name in modules if name == "yaml" or name.startswith("entities.capabilities")] == []
