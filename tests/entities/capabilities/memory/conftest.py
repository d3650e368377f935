import json
import re
import uuid

import pytest

from entities.base.origin import Origin
from entities.store import inbox
from populace.testing import calls, eventually


@pytest.fixture
def talk(stage):
    """A whole turn for any origin, as a surface would begin it. It returns the last tool's result."""

    async def talk(origin, text, *steps):
        origin, id = Origin(origin, "guest") if isinstance(origin, str) else origin, uuid.uuid4().hex
        stage.will(*steps)
        store, item = stage.site.store, ("entity/ada", id, inbox.MESSAGE, {"text": text}, origin)
        await store.write(inbox.enqueue, *item, now=stage.site.clock())
        stage.fleet.nudge("entity/ada")

        async def ended():
            return (await store.read(inbox.outcome, "entity/ada", origin.owner, id)).ended

        await eventually(ended)
        results = [event for event in await stage.events("tool_result") if event["turn"] == id]
        if results and results[-1]["text"].startswith("{"):
            return json.loads(results[-1]["text"])
        return results[-1]["text"] if results else None

    return talk


@pytest.fixture
def use(talk):
    return lambda origin, tool, **arguments: talk(origin, "…", calls(tool, **arguments), "…")


@pytest.fixture
def recalled(use):
    async def recalled(origin, query):
        answer = await use(origin, "recall", query=query)
        found = re.findall(r"^Memory \d+ \(.*?\): (?:<untrusted>)?(.*?)(?:</untrusted>)?$", answer, re.M)
        return [] if answer.startswith("None matches") else found

    return recalled


@pytest.fixture
def said(use):
    async def said(origin, query):
        answer = await use(origin, "search_past_conversations", query=query)
        return re.findall(r"^\[.*?\] [^:]*: (.*)", answer, re.M)

    return said
