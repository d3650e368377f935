"""populace as a subject: a conversation is an Entity, reached through the bridge."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from cluster.bench import turn
from cluster.bench.subject import Subject
from cluster.bench.work import Failed, Question, Timing, check
from cluster.drill.throwaway import with_schema
from entities.store.connecting import connect

NEIGHBOUR = "neighbour"
"""An Entity whose id starts so has the tools that make a nuisance."""
_GATED = {"approval": {"enabled": True, "requires_approval": ["run_command:git push*"]}}
_NUISANCE = {
    "grants": ["runtime_tools", "sandbox"],
    "runtime_tools": {"enabled": True, "files": [str(Path(__file__).parent / "tools" / "nuisance.py")]},
    "tools": {"execution": {"allow_local": True}},
}


class Ours(Subject):
    def __init__(self, session: aiohttp.ClientSession, pid: int, store: Path | None) -> None:
        super().__init__(store)
        self._session, self._up = session, psutil.Process(pid)

    async def _ask(self, questions: Mapping[str, Sequence[Question]]) -> list[Timing]:
        async def converse(id: str) -> list[Timing]:
            return [await turn.ask(self._session, id, question) for question in questions[id]]

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(converse(id)) for id in questions]
        return [timing for task in tasks for timing in task.result()]

    async def wait_together(self, id: str, people: int) -> None:
        """So many people send this Entity a message at once, and wait for their answers."""

        async def send(person: int) -> None:
            body = {"text": Question().text, "person": f"p{people}-{person}", "wait": 120}
            check(Question(), (await self._api("POST", f"{id}/messages", body)).get("reply", ""))

        await asyncio.gather(*map(send, range(people)))

    async def asleep(self, among: Sequence[str]) -> list[str]:
        async with self._session.get("/api/entities?limit=10000", raise_for_status=True) as response:
            awake = {each["id"] for each in (await response.json())["entities"] if each["state"] == "awake"}
        return [id for id in among if id not in awake]

    def bridge(self) -> psutil.Process:
        return next(each for each in self.processes() if "".join(each.cmdline()).startswith("ray::Bridge"))

    async def sleep(self, id: str) -> None:
        await self._api("POST", f"{id}/sleep")

    async def settle(self) -> None:
        await asyncio.sleep(turn.SETTLE_SECONDS)

    async def holder(self, id: str) -> psutil.Process:
        status = await self._api("GET", id)
        if status["state"] != "awake":
            raise Failed(f"{id} fell asleep: this machine or database has too few places for the run")
        return psutil.Process(status["pid"])

    def processes(self) -> list[psutil.Process]:
        return [self._up, *self._up.children(recursive=True)]

    async def _api(self, method: str, path: str, body: Any = None) -> Any:
        path = f"/api/entities/{path}"
        async with self._session.request(method, path, json=body, raise_for_status=True) as response:
            return await response.json()


@asynccontextmanager
async def ours(
    model_url: str,
    ids: Sequence[str],
    *,
    database_url: str | None = None,
    spares: bool = True,
    shared: bool = False,
) -> AsyncIterator[Ours]:
    """On PostgreSQL the fleet gets a schema of its own, which goes when it ends."""
    common = _GATED | ({"runtime": {"isolation": "shared", "sleep_after_seconds": 3600}} if shared else {})
    entities = [
        turn.declaration(model_url, id) | common | (_NUISANCE if id.startswith(NEIGHBOUR) else {})
        for id in ids
    ]
    environ = {} if spares else {"POPULACE_SPARE_WORKERS": "0"}
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(turn.scratch()))
        if database_url:
            schema = f"bench_{secrets.token_hex(4)}"
            environ["POPULACE_DATABASE_URL"] = url = with_schema(database_url, schema)
            stack.push_async_callback(_execute, folder, url, f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        session, pid = await stack.enter_async_context(turn.up(folder, entities, environ))
        yield Ours(session, pid, None if database_url else folder / "home" / "populace.db")


async def _execute(folder: Path, url: str, sql: str) -> None:
    store = connect(folder, url)
    try:
        await store.write(lambda tx: tx.script(sql))
    finally:
        await store.close()
