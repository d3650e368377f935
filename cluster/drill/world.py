"""The world outside a drilled fleet: its model, and an MCP server whose one tool must not run twice.

Both run in the drill's own process, so what they witness survives every fault.
"""

import asyncio
import json
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from cluster.drill.plan import Plan, entity_id, expected_reply, sleeper_id
from cluster.scripted import MODEL, ScriptedServer, Step, words

SERVER = "till"
RECEIPT = "The charge went through."
_TOOL = {
    "name": "charge",
    "description": "Charge for a message.",
    "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}
_CHUNKS = 4
_SHARED = {"runtime": {"isolation": "shared"}}


class World:
    def __init__(self, plan: Plan, host: str = "127.0.0.1") -> None:
        self.charges: Counter[str] = Counter()
        """How often the tool ran, by message."""
        self.receipts: set[str] = set()
        """The messages for which the model was told that it had."""
        self._plan, self._host = plan, host
        self._model = ScriptedServer(self._think, host, record=False)
        self._till_url = ""
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self._model)
        app = web.Application()
        app.router.add_post("/mcp", self._serve)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        self._exits.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, self._host, 0, backlog=1024).start()
        host = f"[{self._host}]" if ":" in self._host else self._host
        self._till_url = f"http://{host}:{runner.addresses[0][1]}/mcp"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    def write_fleet(self, folder: Path) -> None:
        """Write the files of a fleet that lives in this world."""
        plan = self._plan
        defaults = {
            "inference": {"provider": "openai", "base_url": self._model.url, "model": MODEL},
            "mcp_servers": {SERVER: {"transport": "http", "url": self._till_url}},
            "network": {"allow_mcp": [self._host]},
            "runtime": {"max_awake": plan.max_awake, "max_inbox": 1_000_000},
        }
        ids = [*map(entity_id, range(plan.entities)), *map(sleeper_id, range(plan.faults))]
        grants = [f"mcp:{SERVER}"] if plan.tools else []
        shared = set(map(entity_id, range(plan.entities)[-plan.shared :] if plan.shared else ()))
        entities = "\n---\n".join(
            json.dumps({"id": id, "name": id, "grants": grants} | (_SHARED if id in shared else {}))
            for id in ids
        )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "default.yaml").write_text(json.dumps(defaults), encoding="utf-8")
        (folder / "entities.yaml").write_text(entities, encoding="utf-8")

    def _think(self, request: dict[str, Any]) -> Step:
        messages, pace = request["messages"], self._plan.model_seconds
        asked = next(message for message in reversed(messages) if message["role"] == "user")
        *_, id, wish = "", "", *words(asked).split()
        if messages[-1] is asked and wish == "tool":
            return Step(calls=[(f"mcp_{SERVER}_charge", {"id": id})], pace=pace / 2)
        if messages[-1] is not asked and RECEIPT in str(messages[-1]["content"]):
            self.receipts.add(id)
        return Step(text=expected_reply(id), chunks=_CHUNKS, pace=pace / (_CHUNKS + 1))

    async def _serve(self, request: web.Request) -> web.Response:
        """Streamable HTTP at its plainest: no session, and each answer in JSON."""
        call = await request.json()
        if "id" not in call:
            return web.Response(status=202)
        answer: dict[str, Any]
        match call.get("method"):
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": SERVER, "version": "1"}}
                answer = {"result": {"protocolVersion": "2025-06-18", **about}}
            case "tools/list":
                answer = {"result": {"tools": [_TOOL]}}
            case "tools/call":
                self.charges[call["params"]["arguments"]["id"]] += 1
                await asyncio.sleep(self._plan.model_seconds)  # so that faults fall between effect and result
                answer = {"result": {"content": [{"type": "text", "text": RECEIPT}]}}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], **answer})
