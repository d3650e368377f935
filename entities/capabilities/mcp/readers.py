"""A server's resources and prompts, offered to the model as four more of its tools."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND
from pydantic import BaseModel, ValidationError

from entities.capabilities.mcp.listings import ListedTool

PROBE_SECONDS = 5.0

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Reader:
    tool: ListedTool
    run: Callable[[Client, Json, Any], Awaitable[Json]]
    """Given the arguments and `_meta`, it returns what a tool's result would be on the wire."""


def on_the_wire(result: BaseModel) -> Json:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def readers_of(client: Client) -> list[Reader]:
    """Most servers declare both kinds whether or not they have any, so each is asked."""
    declared = client.server_capabilities
    found = []
    if declared.resources is not None and await _has_any(client, _list_resources):
        found += _RESOURCES
    if declared.prompts is not None and await _has_any(client, _list_prompts):
        found += _PROMPTS
    return found


async def _has_any(client: Client, listing: Callable[[Client, Json, Any], Awaitable[Json]]) -> bool:
    """A failure counts as yes: the model then meets the error, and does not take it for an empty list."""
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            return any((await listing(client, {}, None))["structuredContent"].values())
    except MCPError as error:
        return error.code != METHOD_NOT_FOUND
    except (TimeoutError, ValidationError):
        return True


async def _list_resources(client: Client, arguments: Json, meta: Any) -> Json:
    cursor, templates = arguments.get("cursor") or None, arguments.get("templates_cursor") or None
    found: Json = {}
    if cursor or not templates:
        page = await _if_it_has(client.list_resources(cursor=cursor, meta=meta))
        found |= _page(page, "resources", "cursor")
    if templates or not cursor:
        page = await _if_it_has(client.list_resource_templates(cursor=templates, meta=meta))
        found |= _page(page, "resourceTemplates", "templates_cursor")
    return {"content": [], "structuredContent": found}


async def _read_resource(client: Client, arguments: Json, meta: Any) -> Json:
    result = on_the_wire(await client.read_resource(str(arguments["uri"]), meta=meta))
    return {"content": [{"type": "resource", "resource": part} for part in result["contents"]]}


async def _list_prompts(client: Client, arguments: Json, meta: Any) -> Json:
    page = on_the_wire(await client.list_prompts(cursor=arguments.get("cursor") or None, meta=meta))
    return {"content": [], "structuredContent": _page(page, "prompts", "cursor")}


async def _get_prompt(client: Client, arguments: Json, meta: Any) -> Json:
    if not isinstance(given := arguments.get("arguments") or {}, dict):
        return {"content": [_text("`arguments` must be an object.")], "isError": True}
    texts = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
        if value is not None
    }
    result = on_the_wire(await client.get_prompt(str(arguments["name"]), texts, meta=meta))
    content = [_text(result["description"])] if result.get("description") else []
    for message in result["messages"]:
        content += [_text(f"[{message['role']}]"), message["content"]]
    return {"content": content}


async def _if_it_has(request: Awaitable[BaseModel]) -> Json:
    """A server may have resources and no templates, or the reverse."""
    try:
        return on_the_wire(await request)
    except MCPError as error:
        if error.code == METHOD_NOT_FOUND:
            return {}
        raise


def _page(page: Json, key: str, cursor: str) -> Json:
    items = [
        {name: value for name, value in item.items() if name not in ("icons", "_meta")}
        for item in page.get(key, ())
    ]
    return {key: items} | ({cursor: page["nextCursor"]} if page.get("nextCursor") else {})


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool(name: str, description: str, required: str | None, /, **properties: Json) -> ListedTool:
    """Reading is not marked read-only: what a stdio server reads may be any of the host's files."""
    parameters = {"type": "object", "properties": properties} | ({"required": [required]} if required else {})
    return ListedTool(name, description, parameters, {}, read_only=name.startswith("list_"))


_STRING = {"type": "string"}
_MORE = "For more, pass back a cursor that it returned."
_RESOURCES = [
    Reader(
        _tool(
            "list_resources",
            f"List this server's documents and data, and its URI templates. {_MORE}",
            None,
            cursor=_STRING,
            templates_cursor=_STRING,
        ),
        _list_resources,
    ),
    Reader(
        _tool("read_resource", "Read one of this server's resources.", "uri", uri=_STRING), _read_resource
    ),
]
_PROMPTS = [
    Reader(
        _tool("list_prompts", f"List this server's ready-made prompts. {_MORE}", None, cursor=_STRING),
        _list_prompts,
    ),
    Reader(
        _tool(
            "get_prompt",
            "Get the text of one of this server's prompts, with its arguments filled in.",
            "name",
            name=_STRING,
            arguments={"type": "object", "additionalProperties": _STRING},
        ),
        _get_prompt,
    ),
]
