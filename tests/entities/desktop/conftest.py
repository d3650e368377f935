import json
import sys
from contextlib import AsyncExitStack

import pytest

from surfaces.executor.server import serving
from tests.support.stage import calls


class Desk:
    """An Entity, and an executor whose environment the fleet does not share."""

    def __init__(self, stage, root, stack):
        self.stage, self._root, self._stack = stage, root, stack
        self.workspace = root / "ada"

    async def executor(self, confined=False, **environ):
        self.stage.site.environ["EXECUTOR_TOKEN"] = token = "the-executors-token"
        server = serving(
            self._root, token, self.stage.site.environ | environ, confined=confined, host="127.0.0.1", port=0
        )
        port = await self._stack.enter_async_context(server)
        return {"execution": {"base_url": f"http://127.0.0.1:{port}"}}

    async def ok(self, tool, /, **arguments):
        result = await self.stage.use(tool, **arguments)
        assert not result["is_error"], result["text"]
        return self.read(result)

    async def error(self, tool, /, **arguments):
        self.stage.will(calls(tool, **arguments), "done")  # `stage.use` takes `to` for itself
        await self.stage.send()
        result = (await self.stage.events("tool_result"))[-1]
        assert result["is_error"], result["text"]
        return result["text"]

    async def ask(self, tool, /, **arguments):
        self.stage.will(calls(tool, **arguments), "done")
        self._waiting = await self.stage.send(wait=0)
        return await self.stage.question()

    async def decide(self, question, decision="approve"):
        await self.stage.api("POST", f"/api/approvals/{question['id']}", {"decision": decision})
        assert (await self.stage.outcome(self._waiting))["status"] == "done"
        return (await self.stage.events("tool_result"))[-1]

    @staticmethod
    def read(result):
        text = result["text"].removeprefix("<untrusted>\n").removesuffix("\n</untrusted>")
        return json.loads(text) if text.startswith("{") else text


@pytest.fixture
async def desk(stage, tmp_path):
    if sys.platform != "linux":
        pytest.skip("elsewhere these would reach the real desktop")
    async with AsyncExitStack() as stack:
        yield Desk(stage, tmp_path / "executor", stack)
