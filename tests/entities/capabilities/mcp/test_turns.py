import os
import subprocess
import sys
from pathlib import Path

import pytest

from populace.testing import calls, eventually
from tests.support.mcp_fleet import installed, scripted
from tests.support.programs import need

HELLO = '''\
from mcp.server.fastmcp import FastMCP

mcp = FastMCP("hello")

@mcp.tool()
def greet(name: str) -> str:
    """Return a greeting for a named person."""
    return f"Hello, {name}."

if __name__ == "__main__":
    mcp.run(transport="stdio")
'''
DECLARATION = """\
mcp_servers:
  hello:
    command: uv
    args: ["run", "python", "tools/hello_mcp.py"]
"""


@pytest.fixture
async def project(fleet, stage, environ):
    """Makes the fleet's folder a uv project that holds the hello script and runs in the given environment."""

    async def make(environment, requirement):
        uv = need("uv", os.pathsep.join([str(Path(sys.executable).parent), environ["PATH"]]))
        environ["PATH"] = os.pathsep.join([str(Path(uv).parent), environ["PATH"]])
        (fleet.folder / "tools").mkdir()
        (fleet.folder / "tools" / "hello_mcp.py").write_text(HELLO)
        (fleet.folder / ".venv").symlink_to(environment)
        # Unmanaged, so that uv takes the environment as it is and needs no index.
        (fleet.folder / "pyproject.toml").write_text(
            f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{requirement}"]\n[tool.uv]\nmanaged = false\n'
        )
        await fleet.declare({"inference": stage.inference}, ada=DECLARATION)

    return make


async def test_a_script_for_sdk_1_is_described_and_called_in_a_uv_project_that_has_it(stage, project):
    await project(installed("v1"), "mcp<2")
    assert (
        "Return a greeting for a named person."
        in (await stage.use("describe_tool", tool_name="mcp_hello_greet"))["text"]
    )
    assert "Hello, Grace." in (await stage.use("mcp_hello_greet", name="Grace"))["text"]


async def test_under_sdk_2_the_test_shows_the_scripts_own_error(stage, project):
    await project(sys.prefix, "mcp>=2")
    failed = await stage.api("POST", "/api/mcp-servers/hello/test")
    assert failed["error"].startswith("It exited with code 1.")
    assert "from mcp.server.fastmcp import FastMCP" in failed["error"]
    assert "ModuleNotFoundError" in failed["error"]


async def test_an_approval_rule_that_names_the_server_holds_its_tools(fleet, stage):
    await stage.declare(
        mcp_servers={"s": scripted()}, approval={"enabled": True, "requires_approval": ["mcp:s"]}
    )
    stage.will(calls("mcp_s_echo", n=1), "done")
    message = await stage.send(wait=0)
    question = await stage.question()
    assert (question["tool"], question["arguments"]) == ("mcp_s_echo", {"n": 1})
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    await eventually(lambda: stage.events("tool_result"))
    assert (await stage.outcome(message))["reply"] == "done"


def test_entities_the_supervisor_and_the_bridge_do_not_load_the_sdk():
    modules = ", ".join(f"entities.capabilities.mcp.{name}" for name in ("tools.mcp", "connection", "routes"))
    check = f"import sys, {modules}; print(sorted({{'mcp', 'mcp_types', 'httpx2', 'jsonschema'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
