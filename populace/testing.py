"""For tests: a whole fleet in one process, with the real store, supervisor and bridge, and a scripted model.

async with scripted_fleet(tmp_path) as fleet:
    await fleet.declare("ada", grants=["current_time"])
    result = await fleet.use("current_time")
"""

import asyncio
import inspect
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import httpx

from cluster.fleet import want_bridge
from cluster.in_process import LocalFleet, local_fleet
from cluster.scripted import ScriptedServer, Step, words
from entities.base import manifests
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.runtime.placement import HEAD_BRIDGE, HOSTS, takes_a_place
from entities.services.history import NOTES
from entities.services.site import SUPERVISOR
from surfaces.bridge.app import Bridge


async def eventually(check: Callable[[], Any], timeout: float = 60) -> Any:
    """Return the first truthy result of `check`, which may be async."""
    pause = 0.005
    async with asyncio.timeout(timeout):
        while not (result := await _awaited(check())):
            await asyncio.sleep(pause := min(pause * 1.3, 0.15))
    return result


def calls(name: str, /, **arguments: Any) -> Step:
    return Step(calls=[(name, arguments)])


def told(request: Mapping[str, Any]) -> str:
    """The system prompt and all notes of a request to the model."""
    system, *others = (str(message["content"]) for message in request["messages"])
    return "\n".join([system, *(found[0] for text in others if (found := NOTES.match(text)))])


class Driver:
    """Talks to a fleet through its bridge, and scripts its model, whose requests are in `model.requests`."""

    def __init__(self) -> None:
        self.steps: deque[Any] = deque()
        self.script: Callable[..., Any] = lambda body: f"heard: {words(body['messages'][-1])}"
        """Answers when `steps` has run out."""
        self.model = ScriptedServer(self._answer)

    def connect(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.AsyncClient(
            base_url=url, headers=headers, timeout=150, trust_env=False, verify=False
        )

    @property
    def inference(self) -> dict[str, str]:
        return {"provider": "openai", "base_url": self.model.url, "model": "scripted"}

    def will(self, *steps: Step | str | Callable[..., Any]) -> None:
        """The model's next answers. A function is given the request."""
        self.steps.extend(steps)

    async def api(self, method: str, path: str, json: Any = None, **params: Any) -> Any:
        response = await self.http.request(method, path, json=json, params=params or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    async def declare(self, id: str = "ada", *, restore: bool = False, **declaration: Any) -> Any:
        body = {"name": id.title(), "inference": self.inference} | declaration
        return await self.api("PUT", f"/api/entities/{id}", body, restore=restore)

    async def send(self, text: str = "hello", to: str = "ada", wait: float = 120, **fields: Any) -> Any:
        return await self.api("POST", f"/api/entities/{to}/messages", {"text": text, "wait": wait} | fields)

    async def outcome(self, message: Mapping[str, Any], to: str = "ada", wait: float = 120) -> Any:
        return await self.api("GET", f"/api/entities/{to}/messages/{message['id']}", wait=wait)

    async def events(self, type: str | None = None, to: str = "ada", **params: Any) -> list[Any]:
        found = (await self.api("GET", f"/api/entities/{to}/events", limit=10_000, **params))["events"]
        return [event for event in found if type in (None, event["type"])]

    async def use(self, tool: str, /, to: str = "ada", **arguments: Any) -> Any:
        """Have the model make this call in a real turn, and return the `tool_result` event."""
        self.will(calls(tool, **arguments), "done")
        ended = await self.send(f"use {tool}", to)
        assert ended["status"] == "done", ended
        return (await self.events("tool_result", to))[-1]

    async def headers_of(
        self, role: str, entities: Sequence[str] = ("ada",), **fields: Any
    ) -> dict[str, str]:
        """For `http`, to call as someone with this role."""
        body = {"name": role, "role": role, "entities": [] if role == "operator" else list(entities)} | fields
        return {"Authorization": f"Bearer {(await self.api('POST', '/api/tokens', body))['token']}"}

    async def _answer(self, body: dict[str, Any]) -> Step:
        step = self.steps.popleft() if self.steps else self.script
        step = await _awaited(step(body) if callable(step) else step)
        return step if isinstance(step, Step) else Step(text=step)


class ScriptedFleet(Driver):
    """`await it.fleet.kill("entity/ada")` is a crash, and `it.site.store` is the store."""

    def __init__(self, fleet: LocalFleet) -> None:
        super().__init__()
        self.fleet, self.site = fleet, fleet.site

    def skip(self, seconds: float) -> None:
        """Move the clock on."""
        self.fleet.clock.ahead += seconds
        hosts = [actor for name, actor in self.fleet.live.items() if name.startswith(HOSTS)]
        residents = [name for host in hosts for name in host.residents]
        for name in [SUPERVISOR, *filter(takes_a_place, self.fleet.live), *residents]:
            self.fleet.nudge(name, asleep=False)

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        await self.site.store.write(want_bridge, "127.0.0.1", 0)
        self.fleet.start(SUPERVISOR)
        port = await self.fleet.actor(HEAD_BRIDGE, Bridge).port()
        self.connect(f"http://127.0.0.1:{port}", self.site.home.token(self.site.environ))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.aclose()
        try:
            await self.fleet.close()
        finally:
            await self.model.__aexit__()


@asynccontextmanager
async def scripted_fleet(folder: Path, /, **packages: str) -> AsyncIterator[ScriptedFleet]:
    """Its home is in `folder`, so the same folder again is a restart. `pins="acme_pins"` adds that capability."""
    before, environ = manifests.registry(), {"PATH": os.environ.get("PATH", ""), "HOME": str(folder)}
    manifests.use(before.plugins | packages, before.problems)
    try:
        async with (
            local_fleet(Home(folder / "home"), Secrets(environ), environ) as fleet,
            ScriptedFleet(fleet) as it,
        ):
            yield it
    finally:
        manifests.use(before.plugins, before.problems)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
