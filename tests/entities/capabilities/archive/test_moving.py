import os
import random
import shutil

import pytest

from cluster.scripted import words
from entities.capabilities.archive.tables import every_table, travelling
from entities.store.schema import _SPELLINGS
from populace.testing import calls, eventually
from tests.support.archives import apply, entries, exported, imported, refused
from tests.support.goals import Coding, claim, run, write

LOCAL = {"execution": {"allow_local": True}}


async def use_there(stage, other, tool, **arguments):
    stage.will(calls(tool, **arguments), "done")
    assert (await other.send(f"use {tool}"))["status"] == "done"
    return (await other.events("tool_result"))[-1]["text"]


@pytest.mark.on_both_stores
async def test_an_entity_carries_on_in_the_other_store_and_back(stage, other):
    approval = {"enabled": True, "requires_approval": ["write_file"]}
    await stage.declare(
        grants=["memory", "reminders", "current_time", "sandbox"], tools=LOCAL, approval=approval
    )
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["memory", "reminders", "files"]})
    await stage.send("my name is Zoë \0 🐙", id="first")
    await stage.use("remember", text="北京 is where Zoë lives")
    await stage.use("set_reminder", message="tea", when="in 2 hours")
    stage.will(calls("write_file", path="note.txt", content="approved"))
    waiting = await stage.send("write it", conversation="desk", wait=0)
    question = await stage.question()
    behind = await stage.send("and then this", conversation="desk", wait=0)
    await other.declare("bob", inference=stage.inference)
    before = await stage.events()

    archive = await exported(stage)
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    for _ in range(6):  # these take the inbox numbers that Ada's had
        await other.send(to="bob")
    await imported(other, archive)
    assert await other.events() == before
    assert (await other.api("GET", "/api/entities/ada/tools"))["grants"] == ["files", "memory", "reminders"]

    assert await other.question() == question
    stage.will("written")
    await other.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    assert (await other.outcome(waiting))["reply"] == "written"
    assert (await other.outcome(behind))["reply"] == "heard: and then this"
    assert "北京" in await use_there(stage, other, "recall", query="北京")
    assert "my name is Zoë" in str(stage.model.requests[-1]["messages"])
    assert "memory 2" in await use_there(stage, other, "remember", text="more")
    requests = len(stage.model.requests)
    assert (await other.send("my name is Zoë \0 🐙", id="first"))["status"] == "done"
    assert len(stage.model.requests) == requests

    there = await other.events()
    await imported(stage, await exported(other))
    assert await stage.events() == there
    assert (stage.site.home.folder("ada") / "workspace/note.txt").read_text() == "approved"
    stage.skip(3 * 3600)
    (notice,) = await eventually(lambda: stage.events("notice"))
    assert notice["text"].endswith("tea") and notice["seq"] == there[-1]["seq"] + 1


@pytest.mark.on_both_stores
async def test_a_goal_that_was_under_way_is_finished_in_the_other_fleet(stage, other, tmp_path):
    coding = Coding(stage, tmp_path / "workspace")
    await coding.declare(approval={"enabled": True, "requires_approval": ["run_command:cat *"]})
    coding.phases[1] = [write("half.txt", "half done"), run("cat half.txt"), claim]
    id = await coding.start()
    question = await stage.question()
    archive = await exported(stage)
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    shutil.rmtree(coding.workspace)

    await imported(other, archive)
    await other.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    goal = await Coding(other, tmp_path / "unused").stopped(id)
    assert goal["status"] == "complete" and "half done" in str(goal["receipts"])


NEW_TABLES = """
CREATE TABLE z_trees (number SERIAL KEY, entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    parent BIGINT REFERENCES z_trees ON DELETE CASCADE, name TEXT NOT NULL);
CREATE TABLE a_leaves (entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    tree BIGINT REFERENCES z_trees (number) ON DELETE CASCADE, data BYTES);
"""


@pytest.mark.on_both_stores
async def test_a_new_table_travels_and_its_keys_still_join(stage, other):
    def plant(tx, entity):
        script = NEW_TABLES
        for word, spelling in _SPELLINGS[tx.dialect].items():
            script = script.replace(word, spelling)
        tx.script(script)
        grow = "INSERT INTO z_trees (entity, parent, name) VALUES (?, ?, ?) RETURNING number"
        child = tx.value(grow, entity, tx.value(grow, entity, None, f"{entity} root"), f"{entity} child")
        tx.run("INSERT INTO a_leaves VALUES (?, ?, ?)", entity, child, b"\0\xff")

    def joined(tx):
        tx.run("INSERT INTO z_trees (entity, name) VALUES ('bob', 'the next number is free')")
        return tx.all(
            "SELECT l.data, t.name, p.name AS parent FROM a_leaves l JOIN z_trees t ON t.number = l.tree "
            "JOIN z_trees p ON p.number = t.parent WHERE l.entity = 'ada'"
        )

    for fleet, id in ((stage, "ada"), (other, "bob")):
        await fleet.declare(id)
        await fleet.site.store.write(plant, id)
    await imported(other, await exported(stage))
    assert await other.site.store.write(joined) == [
        {"data": b"\0\xff", "name": "ada child", "parent": "ada root"}
    ]


@pytest.mark.on_both_stores
async def test_no_table_hangs_on_an_entity_in_a_way_that_export_would_miss(site):
    tables, going = await site.store.read(lambda tx: (every_table(tx), travelling(tx)))
    assert {"events", "inbox", "approvals", "memories"} <= going.keys() and "mcp_oauth" not in going
    for table in tables.values():
        if {"entities", *going} & set(table.parents.values()):
            assert table.parents.get("entity") == "entities", table.name
    for table in going.values():
        assert set(table.parents.values()) <= {"entities", *going}, table.name


@pytest.mark.on_both_stores
async def test_an_id_in_use_is_replaced_only_when_asked(stage):
    await stage.declare()
    await stage.send("one")
    archive = await exported(stage)
    await stage.send("two")
    (stray := stage.site.home.folder("ada") / "later.txt").parent.mkdir(parents=True, exist_ok=True)
    stray.touch()
    last, epoch = (await stage.events())[-1]["seq"], (await stage.api("GET", "/api/entities/ada"))["epoch"]
    assert (await refused(stage, archive)).startswith("409 This fleet already has an Entity")

    await imported(stage, archive, replace=True)
    await stage.send("three")
    messages = await stage.events("message")
    assert [message["text"] for message in messages] == ["one", "three"] and messages[1]["seq"] > last
    assert "two" not in [words(message) for message in stage.model.requests[-1]["messages"]]
    assert (await stage.api("GET", "/api/entities/ada"))["epoch"] > epoch and not stray.exists()
    await stage.api("DELETE", "/api/entities/ada")
    assert "deleted Entity" in await refused(stage, archive)


async def test_what_the_other_fleet_lacks_is_brought_along_or_named(stage, other, tmp_path):
    template = {"personality": {"backstory": "A baker."}, "grants": ["skill:bread", "mcp:oven", "memory"]}
    files = {
        "default.yaml": {"cognition": {"max_steps": 7}, "mcp_servers": {"oven": {"command": "true"}}},
        "templates/baker.yaml": template,
        "skills/bread/SKILL.md": "---\nname: bread\ndescription: Bakes.\n---\nKnead it.",
        "entities/ada.yaml": {"extends": "baker", "inference": stage.inference},
    }
    await apply(stage, tmp_path / "fleet", files)
    archive = await exported(stage)
    notes = "\n".join((await imported(other, archive))["notes"])
    for said in ("template baker", "skill bread was added", "dropped: mcp:oven", "cognition.max_steps"):
        assert said in notes
    assert await use_there(stage, other, "read_skill", name="bread") == "Knead it."
    assert "A baker." in stage.model.requests[-1]["messages"][0]["content"]

    assert (await imported(stage, archive, replace=True))["notes"] == []
    assert (await stage.api("GET", "/api/entities/ada"))["declaration"]["extends"] == "baker"


async def test_files_arrive_as_they_were_past_the_limit_on_bodies(stage, other, tmp_path):
    (workspace := tmp_path / "project").mkdir()
    await stage.declare(
        grants=["sandbox"], tools={"execution": {"allow_local": True, "workspace_dir": str(workspace)}}
    )
    large = random.Random(0).randbytes(9 * 2**20)
    for folder in ("empty", "bin"):
        (workspace / folder).mkdir()
    for name, data in {"large": large, "bin/run": b"#!/bin/sh\r\n", "é 猫\\.txt": b"cat"}.items():
        (workspace / name).write_bytes(data)
    (workspace / "bin/run").chmod(0o4755)
    os.utime(workspace / "large", (0, 1_700_000_000))
    (tmp_path / "outside").write_text("not the Entity's")
    for name, target in {"bin/cat": "../é 猫\\.txt", "tools": workspace / "bin", "out": "../outside"}.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")

    notes = "\n".join((await imported(other, await exported(stage)))["notes"])
    assert "lead outside: workspace/out." in notes and "nor folders: workspace/pipe." in notes
    there = other.site.home.folder("ada") / "workspace"
    assert sorted(os.listdir(there)) == ["bin", "empty", "large", "tools", "é 猫\\.txt"]
    assert ((there / "large").read_bytes(), (there / "large").stat().st_mtime) == (large, 1_700_000_000)
    assert (there / "bin/run").stat().st_mode & 0o7777 == 0o755
    assert (os.readlink(there / "tools"), (there / "tools/cat").read_text()) == ("bin", "cat")
    workspace.rename(tmp_path / "gone")
    assert "cat" in await use_there(stage, other, "read_file", path="é 猫\\.txt")
    await eventually(lambda: not any(os.listdir(fleet.site.home.root / "moving") for fleet in (stage, other)))


async def test_a_workspace_that_holds_the_home_does_not_take_it_along(stage, tmp_path):
    await stage.declare(tools={"execution": {"workspace_dir": str(tmp_path)}})
    (tmp_path / "mine.txt").touch()
    files = [name for name in entries(await exported(stage)) if name.startswith("files/")]
    assert "files/workspace/mine.txt" in files and not any("/home" in name for name in files)


async def test_only_an_operator_moves_an_entity(stage):
    await stage.declare()
    player = await stage.headers_of("player")
    assert (await stage.http.get("/api/entities/ada/export", headers=player)).status_code == 403
    assert (
        await stage.http.post("/api/import", content=await exported(stage), headers=player)
    ).status_code == 403
    assert (await stage.http.get("/api/entities/nobody/export")).status_code == 404


async def test_the_audit_trail_names_who_exported_and_imported(stage, other):
    await stage.declare()
    headers = await stage.headers_of("operator")
    await imported(other, (await stage.http.get("/api/entities/ada/export", headers=headers)).content)
    sql = "SELECT action, author <> 'token:operator' AS named FROM audit WHERE action LIKE '%ported'"
    found = [await fleet.site.store.read(lambda tx: tx.one(sql)) for fleet in (stage, other)]
    assert found == [{"action": "entity.exported", "named": 1}, {"action": "entity.imported", "named": 0}]
