"""Projects and revisions, made by a real Blender in real turns."""

import base64
import io
import json
import re
import shutil

import pytest
from PIL import Image

from cluster.scripted import Step
from entities.base.secrets import Secrets
from entities.capabilities.execution.executor.server import serving
from entities.capabilities.spatial.tools.spatial.blender import lacks
from entities.capabilities.spatial.world import edits, limits
from entities.capabilities.spatial.world.views import View
from entities.config.declaration import Declaration
from entities.store import actors
from populace.testing import eventually
from tests.support.archives import exported, imported
from tests.support.blender import GREEN_BALL, RED_BOX, nodes
from tests.support.processes import nap, napping

FILES = "/api/entities/ada/blender/toy"
ON_LOAD = "text = bpy.data.texts.new('t.py'); text.use_module = True; text.write('open(\"ran\", \"w\")')\n"


def middle(image):
    picture = Image.open(io.BytesIO(base64.b64decode(image["data"]))).convert("RGB")
    return picture.getpixel((picture.width // 2, picture.height // 2))


def blocked(command):
    """A script that publishes, and then works until it is killed."""
    return f"{RED_BOX}{ON_LOAD}publish()\nimport os\nos.system({command!r})"


async def test_revisions_outlive_sleep_the_workspace_and_an_export(ada, stage):
    await ada.declare()
    orders = [
        ("create", {"name": "Toy"}),
        ("execute", {"project_id": "toy", "source": RED_BOX + "print('made'); result = bpy.context.object.location"}),
    ]  # fmt: skip
    stage.will(Step(calls=[("ar_blender", {"command": c, "payload": p}) for c, p in orders]), "done")
    await stage.send()
    first = json.loads((await stage.events("tool_result"))[-1]["text"])
    assert (first["revision"], first["result"], first["output"]) == (1, [0, 0, 0.5], "made")
    assert first["scene"]["bounds"] == [[-0.5, -0.5, 0], [0.5, 0.5, 1]]
    assert (first["world"]["shown"], first["world"]["viewers"]) == (False, 0)
    assert nodes((ada.workspace / first["folder"] / "preview.glb").read_bytes()) == ["Box"]
    await ada.do("show", position=[3, 0, 1])

    await stage.api("POST", "/api/entities/ada/sleep")
    shutil.rmtree(ada.workspace)
    assert await ada.in_world() == ["Box"]
    source = GREEN_BALL + "render_view(size=32, samples=2); bpy.ops.object.mode_set(mode='EDIT')"
    draft = await ada.call("execute", source=source, publish=False, request_id="ball")
    red, green, blue = middle(draft["images"][0])
    assert green > 1.5 * max(red, blue)
    assert [one["name"] for one in json.loads(draft["text"])["scene"]["objects"]] == ["Ball"]
    assert await ada.in_world() == ["Box"]
    assert (await ada.do("execute", source=source, request_id="ball"))["duplicate"]
    assert "another source" in await ada.refused("execute", source="pass", request_id="ball")
    assert "Only a published" in await ada.refused("show", revision=2)

    assert (await ada.do("publish"))["published"] == [3, 1]
    assert await ada.in_world() == ["Ball"]
    assert (await ada.thing())["transform"]["position"] == [3, 0, 1]

    await stage.api("POST", "/api/entities/ada/sleep")
    await imported(stage, await exported(stage), replace=True)
    await ada.do("show", revision=1)
    assert await ada.in_world() == ["Box"]
    views = await ada.call(
        "render", revision=1, options={"views": ["front", "top"], "size": 32, "samples": 2}
    )
    assert [red > 1.5 * max(green, blue) for red, green, blue in map(middle, views["images"])] == [True, True]

    guest, stranger = await stage.headers_of("guest"), await stage.headers_of("guest", ["bob"])
    for path, headers, status in [
        ("3/preview.glb", guest, 200),
        ("1/project.blend", guest, 200),
        ("2/project.blend", guest, 404),
        ("2/project.blend", {}, 200),
        ("2/preview.glb", {}, 404),
        ("9/preview.glb", {}, 404),
        ("x/preview.glb", {}, 404),
        ("1/..%2F..%2Fjournal.md", {}, 404),
        ("1/preview.glb", stranger, 403),
        ("1/preview.glb", {"Authorization": ""}, 401),
    ]:
        assert (await stage.http.get(f"{FILES}/{path}", headers=headers)).status_code == status, path
    (seen,) = (await stage.http.get("/api/entities/ada/blender", headers=guest)).json()["projects"]
    assert [one["number"] for one in seen["revisions"]] == [3, 1]

    assert (await ada.do("delete"))["deleted_revisions"] == 3
    assert await ada.thing() is None
    assert not list((stage.site.home.folder("ada") / "blender").rglob("*.blend"))


async def test_on_an_executor_a_script_publishes_as_it_works_until_it_is_stopped(ada, stage, tmp_path):
    stage.site.environ["EXECUTOR_TOKEN"] = "the-executors-token"
    server = serving(
        tmp_path / "far", "the-executors-token", stage.site.environ, confined=True, host="127.0.0.1", port=0
    )
    async with server as port:
        await ada.declare({"base_url": f"http://127.0.0.1:{port}"}, {"max_running": 1})
        await ada.do("create", name="Toy")
        sleep = nap()
        assert (await ada.do("execute", source=blocked(sleep), wait=0))["running"]
        asked = len(stage.model.requests)
        await eventually(lambda: napping(sleep))
        assert await ada.in_world() == ["Box"]
        assert len(stage.model.requests) == asked

        assert "is working" in await ada.refused("execute", source="pass")
        assert "is working" in await ada.refused("delete")
        await ada.do("create", name="Other", project_id="other")
        assert "No more than 1" in await ada.refused("execute", project_id="other", source="pass")
        guest = await stage.headers_of("guest")
        assert (await stage.http.post(f"{FILES}/stop", headers=guest)).status_code == 403
        await stage.api("POST", f"{FILES}/stop")
        stopped = await ada.do("status", wait=120)
        assert (stopped["state"], stopped["revision"]) == ("stopped", 1)
        assert not napping(sleep)

        full = [{"op": "entity.create", "entity": {"id": f"n{n}"}} for n in range(limits.ENTITIES)]
        for operations in ([{"op": "entity.delete", "id": "blender-toy"}], full[:256], full[256:]):
            await stage.site.store.write(edits.apply, View("ada", sees_all=True), operations)
        assert "entities at most" in (await ada.do("execute", source=GREEN_BALL))["not_in_world"]
        await stage.site.store.write(
            edits.apply, View("ada", sees_all=True), [{"op": "entity.delete", "id": "n0"}]
        )
        await ada.do("show")
        assert await ada.in_world() == ["Ball"]
        assert not ada.workspace.exists()


@pytest.mark.on_both_stores
async def test_a_worker_that_lost_its_epoch_publishes_nothing_more(ada, stage):
    await ada.declare({"allow_local": True}, {"keep_revisions": 2})
    await ada.do("create", name="Toy")
    source = f"{RED_BOX}publish(); publish(); publish()\nimport os, time\nopen('waiting', 'w').close()\n"
    source += "while not os.path.exists('go'): time.sleep(0.02)"
    await ada.do("execute", source=source, wait=0)
    await eventually((ada.workspace / "waiting").exists)
    active_runs = stage.fleet.live["entity/ada"].resources

    await stage.site.store.write(actors.fence_all, "ada")
    (ada.workspace / "go").touch()
    await eventually(lambda: not active_runs.busy)
    status = await ada.status()
    assert (status["state"], [one["number"] for one in status["revisions"]]) == ("failed", [3, 2])
    assert "cut off by a restart" in status["outcome"]["error"]

    await stage.fleet.kill("entity/ada")
    assert (await ada.do("execute", source=GREEN_BALL))["published"] == [4, 3]
    assert await ada.in_world() == ["Ball"]
    assert len(list((stage.site.home.folder("ada") / "blender" / "toy").iterdir())) == 2


async def test_a_script_that_fails_or_is_cancelled_loses_nothing(ada, stage):
    stage.site.environ["KEY"] = "a-secret-of-some-length"
    await ada.declare({"env": {"KEY": "${KEY}"}})
    await ada.do("create", name="Toy")
    stage.will(Step(calls=[("ar_blender", {"command": "execute", "payload": {
        "project_id": "toy", "source": blocked(sleep := nap())}})]))  # fmt: skip
    message = await stage.send(wait=0)
    await eventually(lambda: napping(sleep))
    await stage.api("POST", f"/api/entities/ada/messages/{message['id']}/cancel")
    assert (await ada.do("status", wait=120))["state"] == "stopped"
    assert not napping(sleep)

    leak = (
        "\ufeffimport os\nbpy.data.objects.remove(bpy.data.objects['Box'])\nprint(os.environ['KEY'])\ninput()"
    )
    assert "line 4, in <module>\n    input()\nEOFError" in await ada.refused("execute", source=leak)
    assert (await ada.status())["outcome"]["output"].endswith("\n[redacted]")
    guest = await stage.headers_of("guest")
    assert (await stage.http.get(f"{FILES}/status", headers=guest)).json()["outcome"] == {}
    assert "exit code 3" in await ada.refused("execute", source="import os; os._exit(3)")
    await ada.do("execute", source="while True: pass", wait=0)
    assert (await ada.do("stop"))["state"] == "stopped"
    assert "ran out of time" in await ada.refused("execute", source="while True: pass", timeout=0.2)
    assert await ada.in_world() == ["Box"]

    (ada.workspace / "junk.blend").write_text("not a scene")
    assert "not supported" in await ada.refused(
        "create", name="Copy", project_id="copy", blend_file="junk.blend"
    )
    assert "outside the workspace" in await ada.refused("create", name="C", blend_file="../journal.md")
    made = await ada.do(
        "create", name="Copy", project_id="copy", blend_file="blender_projects/toy/project.blend"
    )
    assert [one["name"] for one in made["scene"]["objects"]] == ["Box"]
    assert not (ada.workspace / "ran").exists()
    assert made["world"]["position"] != (await ada.thing())["transform"]["position"]


async def test_mistakes_get_their_cause(ada, stage):
    await ada.declare(blender={"max_projects": 1})
    assert re.match(r"(?s)Blender \d+\.\d+.*\nexecute \{project_id", (await ada.call("capabilities"))["text"])
    assert "There is no Blender project 'toy'" in await ada.refused("execute", source="pass")
    await ada.do("create", name="Toy")
    for cause, command, payload in [
        ("exists", "create", {"name": "Again"}),
        ("1 projects at most", "create", {"name": "More", "project_id": None}),
        ("should match pattern", "create", {"name": "Up", "project_id": "../up"}),
        ("is empty", "render", {}),
        ("has no revision 7", "publish", {"revision": 7}),
        ("options.size", "render", {"options": {"size": 100_000}}),
        ("tools.blender.executable", "execute", {"source": "pass", "executable": "/bin/sh"}),
    ]:
        assert cause in await ada.refused(command, **payload)
    assert (await ada.status())["state"] == "ready"

    await ada.declare(blender={"executable": "/nowhere/blender"})
    assert "apt install blender" in await ada.refused("execute", source="pass")
    await ada.declare(blender={"enabled": False})
    assert "tools.blender.enabled" in await ada.refused("status")
    await ada.declare(tools={"code": {"enabled": False}})
    assert "tools.code.enabled" in await ada.refused("execute", source="pass")


@pytest.mark.parametrize(
    ("rules", "person", "reason"),
    [
        (None, "visitor", "not an Operator"),
        (["shell", "code"], None, "lists code"),
        (["execute_python:*import os*"], None, "lists execute_python:*import os*"),
    ],
)
async def test_a_script_is_held_as_code_is(ada, stage, rules, person, reason):
    await ada.declare(approval={"enabled": bool(rules), "requires_approval": rules or []})
    await ada.do("create", name="Toy")
    order = {"command": "execute", "payload": {"project_id": "toy", "source": "import  os"}}
    stage.will(Step(calls=[("ar_blender", order)]), "done")
    message = await stage.send(wait=0, person=person)
    question = await stage.question()
    assert reason in (await stage.events("approval_asked"))[0]["reason"]
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "deny"})
    await stage.outcome(message)
    assert not ada.workspace.exists()


@pytest.mark.parametrize(
    ("blender", "execution", "is_lacking"),
    [
        ({"executable": "/bin/sh"}, {}, False),
        ({"executable": "/nowhere"}, {}, True),
        ({"executable": "/nowhere", "enabled": False}, {}, False),
        ({"executable": "/nowhere"}, {"base_url": "http://127.0.0.1:1"}, False),
    ],
)
def test_check_names_a_missing_blender_where_it_can_tell(blender, execution, is_lacking):
    tools = {"blender": blender, "execution": {"allow_local": True} | execution}
    reason = lacks(Declaration(id="ada", name="Ada", merged={"tools": tools}), Secrets({}))
    assert ("apt install blender" in (reason or "")) == is_lacking
