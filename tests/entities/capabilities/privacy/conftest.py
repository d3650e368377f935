import base64
import uuid

import pytest

from entities.api import messages
from entities.base.origin import Origin
from populace.testing import calls, eventually
from tests.support.command import Command

ROOM = "lobby:room:1"


class Speaker:
    def __init__(self, stage, person, headers=None):
        self.stage, self.person, self.headers = stage, person, headers

    async def say(self, text, *steps, to="ada", **fields):
        self.stage.will(*steps)
        body = {"text": text, "wait": 60} | ({} if self.headers else {"person": self.person}) | fields
        response = await self.stage.http.post(f"/api/entities/{to}/messages", json=body, headers=self.headers)
        assert response.is_success and response.json()["status"] != "failed", response.text
        return response.json()

    async def use(self, tool, where="main", **arguments):
        await self.say("please", calls(tool, **arguments), "done", conversation=where)
        result = (await self.stage.events("tool_result"))[-1]
        assert not result["is_error"], result["text"]
        return result["text"]

    async def attach(self, content, **fields):
        file = {"name": "notes.txt", "data": base64.b64encode(content.encode()).decode()}
        await self.say("a file", files=[file], **fields)

    async def in_room(self, text, *steps, kind="message", **body):
        self.stage.will(*steps)
        origin, id = Origin(self.person, "guest", "hall", ROOM), uuid.uuid4().hex
        await messages.accept(self.stage.site, "ada", id, kind, {"text": text} | body, origin)
        sql = "SELECT 1 FROM inbox WHERE id = ? AND status = 'done'"
        await eventually(lambda: self.stage.site.store.read(lambda tx: tx.one(sql, id)))


@pytest.fixture
def ann(stage):
    return Speaker(stage, "ann")


@pytest.fixture
def bob(stage):
    return Speaker(stage, "bob")


@pytest.fixture
def populace(stage, database_url):
    return Command.on(stage, database_url)


@pytest.fixture
def query(stage):
    return lambda sql, *given: stage.site.store.read(lambda tx: tx.column(sql, *given))
