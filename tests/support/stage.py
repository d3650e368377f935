"""A whole fleet in one process: the real store, supervisor, Entities and bridge, and a scripted model."""

import asyncio
import inspect
import json
from collections import deque
from unittest.mock import patch

import httpx

from cluster.scripted import ScriptedServer, Step, words
from entities.tools import results
from entities.turn.history import NOTES


async def eventually(check, timeout=60):
    """Return the first truthy result of `check`, which may be async."""
    async with asyncio.timeout(timeout):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


def calls(name, /, **arguments):
    return Step(calls=[(name, arguments)])


def told(request):
    """The system prompt and all notes."""
    system, *others = (str(message["content"]) for message in request["messages"])
    return "\n".join([system, *(found[0] for text in others if (found := NOTES.match(text)))])


class Audience:
    """Talks to a fleet through its bridge, and scripts its model.

    The model answers with the next of `steps` (a Step, a text, or a function of the request), else by `script`,
    whose default repeats the last message.
    """

    def __init__(self):
        self.steps = deque()
        self.script = lambda body: Step(text=f"heard: {words(body['messages'][-1])}")
        self.model = ScriptedServer(self._answer)
        self.http = None

    def connect(self, url, token):
        self.url, self.token = url, token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.AsyncClient(
            base_url=url, headers=headers, timeout=150, trust_env=False, verify=False
        )

    @property
    def inference(self):
        return {"provider": "openai", "base_url": self.model.url, "model": "scripted"}

    def will(self, *steps):
        self.steps.extend(steps)

    async def api(self, method, path, json=None, **params):
        response = await self.http.request(method, path, json=json, params=params or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    async def declare(self, id="ada", *, restore=False, **declaration):
        return await self.api(
            "PUT",
            f"/api/entities/{id}{'?restore=true' * restore}",
            {"name": id.title(), "inference": self.inference} | declaration,
        )

    async def send(self, text="hello", to="ada", wait=120, **fields):
        return await self.api("POST", f"/api/entities/{to}/messages", {"text": text, "wait": wait} | fields)

    async def outcome(self, message, to="ada", wait=120):
        return await self.api("GET", f"/api/entities/{to}/messages/{message['id']}", wait=wait)

    async def events(self, type=None, to="ada", **params):
        found = (await self.api("GET", f"/api/entities/{to}/events", limit=10_000, **params))["events"]
        return [event for event in found if type in (None, event["type"])]

    async def use(self, tool, /, to="ada", **arguments):
        """Have the model make this call in a real turn, and return the `tool_result` event."""
        self.will(Step(calls=[(tool, arguments)]), "done")
        ended = await self.send(f"use {tool}", to)
        assert ended["status"] == "done", ended
        return (await self.events("tool_result", to))[-1]

    async def use_json(self, tool, /, to="ada", **arguments):
        """The mapping that the tool answered with. One that holds several lines of text is not sent as JSON."""
        with patch.object(results, "as_text", wraps=results.as_text) as written:
            result = await self.use(tool, to, **arguments)
        assert not result["is_error"], result["text"]
        return json.loads(
            result["text"] if result["text"][0] in "{[" else json.dumps(written.call_args[0][0])
        )

    async def question(self):
        """The oldest open approval, once there is one."""

        async def listed():
            return (await self.api("GET", "/api/approvals"))["approvals"]

        return (await eventually(listed))[0]

    async def headers_of(self, role, entities=("ada",), **fields):
        body = {"name": role, "role": role, "entities": [] if role == "operator" else list(entities)} | fields
        return {"Authorization": f"Bearer {(await self.api('POST', '/api/tokens', body))['token']}"}

    async def _answer(self, body):
        step = self.steps.popleft() if self.steps else self.script
        step = step(body) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        return Step(text=step) if isinstance(step, str) else step


class Stage(Audience):
    """`await stage.fleet.kill("entity/ada")` is a crash, and `stage.skip(seconds)` moves the clock."""

    def __init__(self, site):
        super().__init__()
        self.site, self.fleet = site, site.fleet

    def skip(self, seconds):
        self.site.clock.ahead += seconds
        for name in [
            "supervisor",
            *(name for name in self.fleet.live if name.startswith(("entity/", "coder/"))),
        ]:
            self.fleet.nudge(name, asleep=False)

    async def __aenter__(self):
        await self.model.__aenter__()
        settings = json.dumps({"host": "127.0.0.1", "port": 0})
        await self.site.store.write(
            lambda tx: tx.run("INSERT INTO surfaces VALUES ('surface/bridge/head', ?)", settings)
        )
        self.fleet.start("supervisor")
        port = await self.fleet.actor("surface/bridge/head").port()
        self.connect(f"http://127.0.0.1:{port}", self.site.home.token(self.site.environ))
        return self

    async def __aexit__(self, *_):
        await self.http.aclose()
        try:
            await self.fleet.close()
        finally:
            await self.model.__aexit__(None, None, None)
