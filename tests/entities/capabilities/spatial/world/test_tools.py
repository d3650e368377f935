"""The world with no viewer."""

import base64
import json

import pytest

from cluster.scripted import Step
from entities.base.origin import Origin
from entities.capabilities.spatial.tools.spatial import acting
from entities.capabilities.spatial.world import limits
from entities.store.actors import Stale
from entities.store.declarations import load_declaration
from entities.tools.tool import Context
from populace.testing import calls
from tests.support.world import create, open_world

BODY = {"physics": {}}


def joint(id="j", a="a", b="b", type="hinge", **rest):
    return {"op": "joint.create", "joint": {"id": id, "type": type, "a": a, "b": b, **rest}}


def patch(id, /, **changes):
    return {"op": "entity.patch", "id": id, "patch": changes}


async def ids(world, among="entities"):
    return [part["id"] for part in (await world.stored())[among]]


@pytest.mark.on_both_stores
async def test_it_outlasts_its_actor_and_applies_each_request_once(stage, world):
    first = await world.apply(create("a", **BODY), create("b", [0, 1, 0], **BODY), joint(), requestId="r")
    assert (first["applied"], first["revision"], first["shown"], first["viewers"]) == (True, 1, False, 0)
    assert "No viewer is open" in first["note"]

    await stage.fleet.kill("entity/ada")
    assert (await ids(world), await ids(world, "joints")) == (["a", "b"], ["j"])
    again = await world.apply(create("a", **BODY), create("b", [0, 1, 0], **BODY), joint(), requestId="r")
    assert (again["duplicate"], again["revision"]) == (True, 1)
    assert "other operations" in await world.refusal("apply", operations=[create("c")], requestId="r")

    moved = patch("b", transform={"position": {"x": 2}}, material={"color": "Red"})
    assert (await world.apply(moved, baseRevision=1))["revision"] == 2
    assert "at revision 2, not 1" in await world.refusal("apply", operations=[create("c")], baseRevision=1)
    seen = await world.ask("observe", offset=1)
    assert seen["entities"] == [
        {"id": "b", "kind": "shape", "geometry": {}, "physics": {}, "owner": "everyone"}
        | {"transform": {"position": [2, 1, 0]}, "material": {"color": "#e5484d"}}
    ]

    await world.install("p", "function tick() {}", "b")
    await world.apply(create("child", parent="b"), {"op": "entity.delete", "id": "b"})
    assert [await ids(world, among) for among in ("entities", "joints", "programs")] == [["a"], [], []]
    await world.ask("undo")
    assert [await ids(world, among) for among in ("entities", "joints", "programs")] == [
        ["a", "b"],
        ["j"],
        ["p"],
    ]
    await world.ask("redo")
    assert await ids(world) == ["a"]
    assert "nothing to redo" in await world.refusal("redo")


async def test_a_bad_operation_names_its_cause_and_nothing_is_applied(stage, world):
    await world.apply(create("a", **BODY), create("plain"))
    before = await world.stored()
    picture = {"type": "image", "content": "data:image/png;base64," + "A" * limits.IMAGE_BYTES}
    cases = [
        ([create("a")], "already is"),
        ([create("x", colour="red")], "colour"),
        ([create("x", material={"color": "blurple"})], "#rrggbb"),
        ([create("x", [0, 1e9, 0])], "1000"),
        ([patch("plian", visible=False)], "Did you mean 'plain'"),
        ([patch("a", id="z")], "id can't change"),
        ([create("x", parent="plain"), patch("plain", parent="x")], "loop"),
        ([create("x", parent="a", **BODY)], "part of the body"),
        ([joint(b="plain")], "needs 'plain' to have"),
        ([create("b", **BODY), joint(type="rope", motor={"velocity": 1})], "only a hinge"),
        ([{"op": "body.impulse", "id": "plain", "impulse": [1, 0, 0]}], "dynamic"),
        (
            [create("x", geometry={"shape": "mesh", "vertices": [[0, 0, 0]] * 3, "indices": [0, 1, 3]})],
            "index",
        ),
        ([create("x", asset={"url": "//example.com/a.glb"})], "asset.url"),
        ([create("x", asset={"url": "/api/../a.glb"})], "asset.url"),
        ([create("x", panel={"type": "chart", "content": "[1]"})], "a chart is JSON"),
        ([create(f"l{n}", kind="light") for n in range(9)], "8 lights"),
        ([create(f"e{n}") for n in range(256)], "at most 256"),
    ]
    for operations, cause in cases:
        call = ("ar_world", {"command": "apply", "payload": {"operations": [create("good"), *operations]}})
        stage.will(Step(calls=[call]), "done")
        await stage.send(conversation=cause + str(len(stage.model.requests)))
        assert cause in stage.model.requests[-1]["messages"][-1]["content"]
    large = {"entities": [{"id": f"p{n}", "panel": picture} for n in range(6)]}
    assert "6 MiB" in (await stage.http.put("/api/entities/ada/world", json=large)).text
    assert await world.stored() == before


async def test_three_identical_calls_trip_the_retry_guard_and_distinct_ones_do_not(stage, world):
    def observe(limit):
        return calls("ar_world", command="observe", payload={"limit": limit})

    stage.will(*map(observe, [1, 2, 3, 4, 5, 5, 5]), "done")
    await stage.send()
    assert [result["is_error"] for result in await stage.events("tool_result")] == [False] * 6 + [True]
    assert [refusal["gate"] for refusal in await stage.events("refusal")] == ["retry"]


async def test_the_shorthands_of_one_reply_build_in_their_order(stage, world):
    reply = [
        ("ar_move_to", {"target": "right"}),
        ("ar_spawn_object", {"object_id": "cube", "shape": "cube", "position": "left"}),
        ("ar_look_at", {"target": "cube"}),
        ("ar_spawn_toy", {"object_id": "die", "toy_type": "dice", "impulse": {"y": 3}}),
        ("ar_spawn_text", {"object_id": "hi", "text": "Hi"}),
        ("ar_draw_annotation", {"drawing_id": "note", "text": "Here", "x": 1, "y": 2, "z": 3}),
        ("ar_show_panel", {"panel_id": "one", "content": "<svg/>", "panel_type": "image"}),
        ("ar_terminal", {"tool": "ls", "output": "a\r\nb"}),
        ("ar_terminal", {"output": "no", "error": True}),
        ("ar_remove_object", {"object_id": "hi"}),
        ("ar_hide_panel", {"panel_id": "one"}),
        ("ar_set_environment", {"preset": "night"}),
        ("ar_environment", {"command": "configure", "payload": '{"fog": 0.2}'}),
        ("ar_world", {"command": "capabilities"}),
        ("ar_inspect_surface", {}),
    ]
    stage.will(Step(calls=reply), "done")
    await stage.send()
    *_, capabilities, summary = results = await stage.events("tool_result")
    assert [result["text"] for result in results if result["is_error"]] == []
    assert "joint.motor" in capabilities["text"] and "truncated" not in capabilities["text"]
    summary = json.loads(summary["text"])
    assert summary["ids"] == ["cube", "die", "note", "terminal"]
    assert summary["environment"] == {"preset": "night", "fog": 0.2}
    assert (summary["avatar"]["position"], summary["avatar"]["look"]) == ([1.2, 0, 0], "cube")
    assert (await world.stored("cube"))["transform"]["position"] == [0.3, 1, 0.2]
    assert (await world.stored("terminal"))["panel"]["content"] == "$ ls\na\nb\n! no"
    assert "No viewer is open" in (await stage.use("ar_request_capture"))["text"]


async def test_a_new_panel_keeps_clear_of_what_was_built(stage, world):
    await world.apply(create("tower", [1.5, 1.2, 0]), create("toy", [-1.5, 1.2, 0], grabbable=True))
    await stage.use_json("ar_show_panel", panel_id="plan", content="Hello")
    assert -2 < (await world.stored("plan"))["transform"]["position"][0] < -1


async def test_it_is_exported_and_imported_and_files_need_their_grant(stage, environ, world, tmp_path):
    await world.apply(create("a", [1, 2, 3], **BODY), create("b", **BODY), joint())
    await world.install("p", "function tick() {}", "a", state={"n": 1})
    before, exported = await world.stored(), (await world.ask("export"))["world"]
    (said,) = await stage.events("said")
    file = await stage.http.get(f"/api/entities/ada/events/{said['seq']}/files/{said['files'][0]['id']}")
    await stage.use_json("ar_clear_objects")
    assert await ids(world) == []
    await world.ask("import", world=exported)
    assert await world.stored() == before | {"revision": 4}
    assert await stage.api("PUT", "/api/entities/ada/world", {"entities": []}) == {"revision": 5}
    twice = await stage.http.put("/api/entities/ada/world", json={"entities": [{"id": "a"}] * 2})
    assert "2 of the entities" in twice.text

    assert "`files` grant" in await world.refusal("import", path="w.json")
    (folder := tmp_path / "workspace").mkdir()
    (folder / "w.json").write_bytes(b"\xef\xbb\xbf" + file.content)
    (folder / "A.PNG").write_bytes(b"picture")
    await open_world(
        stage, environ, ["files"], {"execution": {"allow_local": True, "workspace_dir": str(folder)}}
    )
    await world.ask("import", path="w.json")
    assert await world.stored() == before | {"revision": 6}
    show = {"panel_id": "i", "panel_type": "image", "content": "A.PNG"}
    await stage.use_json("ar_show_panel", **show)
    assert (await world.stored("i"))["panel"]["content"].endswith(base64.b64encode(b"picture").decode())
    stage.will(calls("ar_show_panel", **show))
    await stage.send(person="stranger", wait=0)
    assert (await stage.question())["tool"] == "ar_show_panel"


async def test_a_call_repeated_after_a_crash_acts_once_and_a_stale_actor_not_at_all(stage, world):
    await stage.send()
    entity = await stage.site.store.read(load_declaration, "ada")
    epoch = (await stage.api("GET", "/api/entities/ada"))["epoch"]

    def step(key, epoch):
        ctx = Context(stage.site, entity, Origin("me", "operator"), "entity/ada", epoch, call_key=key)
        return acting.change(ctx, lambda scene: scene.parts.update(paused=not scene.parts.get("paused")))

    assert await step("one", epoch) == await step("one", epoch)
    with pytest.raises(Stale):
        await step("two", epoch - 1)
    assert (await world.stored())["paused"]
