import json

import pytest

from populace.testing import calls

ADA = "/api/entities/ada"


class Caller:
    """Someone with a token of their own."""

    def __init__(self, stage, headers):
        self.stage, self.headers = stage, headers

    async def request(self, method, path, body=None, **headers):
        path = path if path.startswith("/") else f"{ADA}/{path}"
        return await self.stage.http.request(method, path, json=body, headers=self.headers | headers)

    async def say(self, text="hello", **fields):
        return await self.request("POST", "messages", {"text": text, "wait": 60} | fields)

    async def use(self, tool, /, **arguments):
        self.stage.will(calls(tool, **arguments), "done")
        assert (await self.say(f"use {tool}")).json()["status"] == "done"
        return (await self.stage.events("tool_result"))[-1]["text"]

    async def chat(self, *texts, headers=None, **fields):
        """Return the reply, and the request that the model got."""
        messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        body = {"model": "ada", "messages": messages, **fields}
        response = await self.request("POST", "/v1/chat/completions", body, **headers or {})
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]["content"], json.dumps(self.stage.model.requests[-1])

    async def id(self):
        return (await self.stage.events("message"))[-1]["person"].removeprefix("token:")


@pytest.fixture
def caller(stage):
    async def make(role="guest", **fields):
        return Caller(stage, await stage.headers_of(role, **fields))

    return make
