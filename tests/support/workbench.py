"""An Entity's files, shell and code tools, called directly, on any of the three back ends."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from entities.base.origin import OPERATOR, Origin
from entities.capabilities.execution.bubblewrap import find_bubblewrap
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.executor.server import serving
from entities.config.declaration import Declaration
from entities.tools.family import load_family
from entities.tools.tool import Context, Result
from tests.support.programs import missing

TOKEN = "the-executors-token"

everywhere = pytest.mark.parametrize("bench", ["local", "sandbox", "executor"], indirect=True)
sandboxed = pytest.mark.parametrize("bench", ["sandbox", "executor"], indirect=True)


def need_sandbox(environ):
    if isinstance(reason := find_bubblewrap(environ), str):
        missing(f"a working bubblewrap ({reason})")


@dataclass
class Bench:
    ctx: Context
    folder: Path
    """The workspace, as the test sees it."""

    @property
    def execution(self):
        return execution(self.ctx)

    def set(self, **settings):
        """Change `tools.execution`."""
        self.set_tools("execution", **settings)

    def set_tools(self, section, **settings):
        tools = self.ctx.entity.merged.get("tools", {})
        self.declare(merged={"tools": {**tools, section: {**tools.get(section, {}), **settings}}})

    def declare(self, **keys):
        self.ctx = replace(self.ctx, entity=Declaration(**{**dict(self.ctx.entity), **keys}))

    def gate(self, name, **arguments):
        tool = _tool(name)
        return tool.gate and tool.gate(self.ctx, tool.parse(arguments))

    async def result(self, name, **arguments):
        self.gate(name, **arguments)
        answer = await _tool(name).run(self.ctx, _tool(name).parse(arguments))
        return answer if isinstance(answer, Result) else Result(answer)

    async def call(self, name, **arguments):
        result = await self.result(name, **arguments)
        return result.facts or result.content

    async def sh(self, command, **arguments):
        return await self.call("run_command", command=command, **arguments)


def _tool(name):
    tools = (tool for family in ("files", "shell", "code") for tool in load_family(family).tools)
    return next(tool for tool in tools if tool.name == name)


@asynccontextmanager
async def workbench(site, tmp_path, backend):
    entity = Declaration(id="ada", name="Ada", base_dir=tmp_path)
    ctx = Context(site, entity, Origin(OPERATOR, "operator"), "entity/ada", 1, call_key="call")
    bench = Bench(ctx, ctx.folder / "workspace")
    async with AsyncExitStack() as stack:
        if backend == "local":
            bench.set(allow_local=True)
        else:
            need_sandbox(site.environ)
        if backend == "executor":
            server = serving(
                tmp_path / "executor", TOKEN, site.environ, confined=True, host="127.0.0.1", port=0
            )
            site.environ["EXECUTOR_TOKEN"] = TOKEN
            bench.set(base_url=f"http://127.0.0.1:{await stack.enter_async_context(server)}")
            bench.folder = tmp_path / "executor" / "ada"
        bench.folder.mkdir(parents=True)
        stack.push_async_callback(ctx.resources.close)
        yield bench
