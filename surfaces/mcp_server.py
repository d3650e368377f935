"""Serves one Entity's tools to an MCP client over stdio.

The tools run in the Entity's actor, behind its gates, so nothing that they print can reach this stream.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from entities.base.errors import UserError

Ask = Callable[[str, str, Any], Awaitable[Any]]
"""Calls one of the Entity's routes on the bridge: method, path below the Entity, and body."""

TALK = types.Tool(
    name="talk_to_entity",
    description="Send the Entity a message and get its reply. It remembers the conversation.",
    input_schema={
        "type": "object",
        "properties": {"text": {"type": "string"}, "conversation": {"type": "string", "default": "mcp"}},
        "required": ["text"],
    },
)
TALK_WAIT_SECONDS = 5
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class EntityServer:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def serve(self) -> None:
        server: Server[Any] = Server(
            "populace", version=version("populace"), on_list_tools=self._list, on_call_tool=self._call
        )
        async with stdio_server() as (requests, answers):
            await server.run(requests, answers, server.create_initialization_options())

    async def _list(self, ctx: object, params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=tool["name"], description=tool["description"], input_schema=tool["parameters"])
            for tool in (await self._ask("GET", "registry", None))["tools"]
            if tool["name"] != TALK.name
        ]
        return types.ListToolsResult(tools=[*tools, TALK])

    async def _call(self, ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        id, arguments = uuid.uuid4().hex, params.arguments or {}
        try:
            if params.name == TALK.name:
                return await self._talk(id, arguments)
            result = await self._ask("POST", "calls", {"id": id, "tool": params.name, "arguments": arguments})
        except UserError as error:
            return _result(str(error), is_error=True)
        except asyncio.CancelledError:
            await asyncio.shield(self._ask("POST", f"messages/{id}/cancel", None))
            raise
        said = [types.TextContent(text=result["said"])] if result["said"] else []
        files = {
            file["data"]: file for file in [*result["files"], *result["images"]]
        }  # a picture may be both
        return _result(result["text"], *said, *map(_content, files.values()), is_error=result["is_error"])

    async def _talk(self, id: str, arguments: dict[str, Any]) -> types.CallToolResult:
        message = {"text": arguments.get("text"), "conversation": arguments.get("conversation", "mcp")}
        outcome = await self._ask("POST", "messages", message | {"id": id, "wait": TALK_WAIT_SECONDS})
        while outcome["status"] in ("queued", "running"):
            outcome = await self._ask("GET", f"messages/{id}?wait={TALK_WAIT_SECONDS}", None)
        if outcome["status"] == "waiting":
            text = f"The turn waits, for an approval or a budget, and will go on by itself. Its id is {id}."
            return _result(text, is_error=True)
        failed = outcome["status"] != "done"
        return _result(outcome.get("error") or outcome["reply"] or f"({outcome['status']})", is_error=failed)


def _content(file: dict[str, str]) -> types.ContentBlock:
    data, media_type = file["data"], file["media_type"]
    if media_type in PICTURES:
        return types.ImageContent(data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media_type)
    uri = f"populace:///{quote(file.get('name', 'file'))}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, blob=data, mime_type=media_type)
    )


def _result(text: str, *more: types.ContentBlock, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text), *more], is_error=is_error)
