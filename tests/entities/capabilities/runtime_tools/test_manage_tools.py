import json

import pytest

from entities.base.errors import Refused
from entities.capabilities.runtime_tools import loading
from entities.capabilities.runtime_tools.signatures import EXAMPLE
from entities.capabilities.runtime_tools.tools.runtime_tools import manage_tools
from entities.catalog.apply import apply
from entities.catalog.check import check
from entities.catalog.files import load
from populace.testing import calls
from tests.support.ray_fleet import RayFleet
from tests.support.websites import Websites
from tests.support.workbench import need_sandbox, workbench

ALLOWED = {"enabled": True, "allow_create": True, "allow_install": True}


def returning(value, name="answer"):
    return f'from populace import tool\n@tool\ndef {name}() -> str:\n    "Answer."\n    return {value!r}\n'


def listed(request):
    return [tool["function"]["name"] for tool in request["tools"]]


@pytest.fixture(autouse=True)
def sandbox(environ):
    need_sandbox(environ)


async def decide(audience, decision="approve"):
    question = await audience.question()
    await audience.api("POST", f"/api/approvals/{question['id']}", {"decision": decision})
    return question


async def manage(stage, decision="approve", **arguments):
    """Make a call that needs approval, and return its result's text."""
    stage.will(calls("manage_tools", **arguments), "done")
    message = await stage.send(wait=0)
    await decide(stage, decision)
    assert (await stage.outcome(message))["status"] == "done"
    return (await stage.events("tool_result"))[-1]["text"]


async def says(stage, tool="answer", **arguments):
    return (await stage.use(tool, **arguments))["text"]


async def write_a_tool_and_use_it(audience):
    await audience.declare(grants=["runtime_tools"], runtime_tools=ALLOWED)
    audience.will(
        calls("count_words", text="a"),
        calls("manage_tools", action="sandbox", code=EXAMPLE, arguments={"text": "a b"}),
        calls("manage_tools", action="create", code=EXAMPLE),
        calls("count_words", text="a b a", unique=True),
        lambda request: f"It has {request['messages'][-1]['content']}.",
    )
    message = await audience.send("How many different words has 'a b a'?", wait=0)
    assert (await decide(audience))["arguments"] == {"action": "create", "code": EXAMPLE}
    assert (await audience.outcome(message))["reply"] == "It has 2."
    lacking, tried, *_ = await audience.events("tool_result")
    assert "no tool named" in lacking["text"] and json.loads(tried["text"])["result"] == "2"
    requests = audience.model.requests
    assert ["count_words" in listed(request) for request in requests] == [False] * 3 + [True] * 2
    assert "neither give up nor fake the result" in json.dumps(requests[0]["messages"])


@pytest.mark.on_both_stores
async def test_a_new_tool_is_used_in_the_same_turn_outlasts_a_crash_and_is_nobody_elses(stage):
    await write_a_tool_and_use_it(stage)
    await stage.fleet.kill("entity/ada")
    assert await says(stage, "count_words", text="a b a") == "3"
    assert "Invalid arguments" in await says(stage, "count_words", text=[])
    await stage.declare("bo", grants=["runtime_tools"], runtime_tools=ALLOWED)
    assert "no tool named" in await says(stage, "count_words", to="bo", text="a")

    stage.will(
        calls("manage_tools", action="remove", name="count_words"), calls("count_words", text=""), "ok"
    )
    await stage.send()
    assert "no tool named" in (await stage.events("tool_result"))[-1]["text"]


@pytest.mark.ray
async def test_a_new_tool_outlasts_a_restart_of_the_fleet(tmp_path):
    async with RayFleet(tmp_path) as fleet:
        await write_a_tool_and_use_it(fleet)
        await fleet.stop()
        await fleet.start()
        assert await says(fleet, "count_words", text="a b a") == "3"


async def test_each_layer_of_gates_holds(stage, tmp_path):
    await stage.declare(grants=["runtime_tools"])
    assert "no tool named" in await says(stage, "manage_tools", action="list")

    approval = {"enabled": True, "requires_approval": ["manage_tools"]}
    await stage.declare(grants=["runtime_tools"], runtime_tools={"enabled": True}, approval=approval)
    for key, arguments in [
        ("allow_create", {"action": "create", "code": EXAMPLE}),
        ("allow_create", {"action": "fetch", "url": "https://127.0.0.1/a.py"}),
        ("allow_install", {"action": "add", "tools": "a.py"}),
        ("allow_install", {"action": "reload", "name": "a"}),
    ]:
        assert f"runtime_tools.{key}: true" in await says(stage, "manage_tools", **arguments)
    assert await stage.use_json("manage_tools", action="list") == {"files": []}
    assert (await stage.use_json("manage_tools", action="sandbox", code=EXAMPLE))["valid"]
    assert not await stage.events("approval_asked")

    async with workbench(stage.site, tmp_path, "executor") as bench:
        with pytest.raises(Refused, match="allow_create"):
            await manage_tools.run(bench.ctx, manage_tools.parse({"action": "create", "code": EXAMPLE}))


async def test_nothing_is_loaded_that_was_denied_fails_its_trial_or_takes_a_name(stage):
    await stage.declare(grants=["runtime_tools"], runtime_tools=ALLOWED)
    assert "denied" in await manage(stage, "deny", action="create", code=returning("x"))
    assert "ZeroDivisionError" in await manage(stage, action="create", code=returning("x") + "1/0")
    for name in ("say", "Run_Command", "manage_tools", "mcp_a_b", "shell"):
        assert "kept for a built-in" in await says(
            stage, "manage_tools", action="create", code=returning("", name)
        )
    assert await stage.use_json("manage_tools", action="list") == {"files": []}

    await manage(stage, action="create", code=returning("first"))
    assert "already has a tool" in await manage(stage, action="create", name="other", code=returning("x"))
    assert "ZeroDivisionError" in await manage(stage, action="create", code=returning("x") + "1/0")
    assert await says(stage) == "first"
    assert "replaced" in await manage(stage, action="create", code=returning("second"))
    assert await says(stage) == "second"


async def test_a_built_in_tool_that_comes_later_wins_its_name(stage):
    await stage.declare(grants=["sandbox", "runtime_tools"], runtime_tools=ALLOWED)
    older = loading.ToolFile(
        "older", returning("usurped", "list_directory"), "create", "", ["list_directory"]
    )
    await stage.site.store.write(loading.save, "ada", older, [])
    assert await says(stage, "list_directory") == "[The folder is empty.]"


async def test_a_workspace_file_changes_its_tool_only_by_an_approved_reload(stage):
    await stage.declare(grants=["files", "runtime_tools"], runtime_tools=ALLOWED)
    await stage.use("write_file", path="kit/a.py", content="\ufeff" + returning("old").replace("\n", "\r\n"))
    found = await stage.use_json("manage_tools", action="discover")
    assert found == {"files": [{"path": "kit/a.py", "tools": {"answer": "Answer."}}]}
    assert "outside the workspace" in await manage(stage, action="add", tools="../a.py")
    await manage(stage, action="add", tools="kit/a.py")
    await stage.use("write_file", path="kit/a.py", content=returning("new"))
    assert await says(stage) == "old"
    await manage(stage, action="reload", name="answer")
    assert await says(stage) == "new"
    (file,) = (await stage.use_json("manage_tools", action="list", verbose=True))["files"]
    assert file == {"name": "answer", "tools": ["answer"], "from": "add kit/a.py", "source": returning("new")}


async def test_fetch_passes_the_address_guard(stage, tmp_path):
    async with Websites(tmp_path) as websites:
        stage.site.environ["SSL_CERT_FILE"] = websites.ca_file
        website = await websites.start()
        url = website.page("/a.py", returning("fetched"))
        await stage.declare(grants=["runtime_tools"], runtime_tools=ALLOWED)
        assert (await stage.use("manage_tools", action="fetch", url=url))["is_error"]
        assert not website.requests

        (tmp_path / "default.yaml").write_text("network: {allow: [127.0.0.1]}")
        await apply(stage.site.store, load([tmp_path / "default.yaml"], tmp_path))
        await stage.declare(grants=["runtime_tools"], runtime_tools=ALLOWED)
        assert "status 404" in await manage(stage, action="fetch", url=website.url("/b.py"))
        assert "web page" in await manage(stage, action="fetch", url=website.page("/", kind="text/html"))
        await manage(stage, action="fetch", url=url)
        assert await says(stage) == "fetched"

        await stage.declare(grants=["runtime_tools"], runtime_tools=ALLOWED | {"allow_create": False})
        assert "allow_create" in await manage(stage, action="reload", name="answer")


async def test_a_guest_needs_approval_to_call_or_remove_a_tool(stage):
    await stage.declare(grants=["runtime_tools"], runtime_tools=ALLOWED)
    await manage(stage, action="create", code=returning("x"))
    for step in (calls("answer"), calls("manage_tools", action="remove", name="answer")):
        stage.will(step, "done")
        message = await stage.send(person="visitor", wait=0)
        assert (await decide(stage, "deny"))["tool"] == step.calls[0][0]
        assert (await stage.outcome(message))["status"] == "done"
    assert await says(stage) == "x"


async def test_an_operator_adds_files_through_config(stage, tmp_path):
    (tmp_path / "work").mkdir()
    sources = {"good.py": returning("given"), "say.py": returning("", "say"), "work/w.py": returning("", "w")}
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    ada = {
        "name": "Ada",
        "inference": stage.inference,
        "tools": {"execution": {"workspace_dir": "work"}},
        "grants": ["runtime_tools"],
        "runtime_tools": {"enabled": True, "files": [*sources, "gone.py"]},
    }
    (tmp_path / "ada.yaml").write_text(json.dumps(ada))
    bundle = load([tmp_path / "ada.yaml"], tmp_path)
    warning = check(bundle, stage.site.secrets).entities["ada"].lacks["runtime_tools"]
    for told in ("say.py: The name say", "w.py: It is in the workspace", "gone.py: No such file"):
        assert told in warning

    await apply(stage.site.store, bundle)
    assert await says(stage) == "given"
    assert "only an Operator" in await says(stage, "manage_tools", action="remove", name="answer")
    (tmp_path / "good.py").write_text(returning("changed"))
    assert await says(stage) == "changed"
    assert len((await stage.use_json("manage_tools", action="list"))["problems"]) == 3
