"""Reads all that a server offers: its tools, and the tools that stand for its resources and prompts."""

from dataclasses import replace
from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND, Tool

from entities.base.json_size import json_chars
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.names import beside
from entities.capabilities.mcp.readers import Reader, readers_of
from entities.capabilities.mcp.schemas import with_safe_keys
from entities.capabilities.mcp.wire import MAX_LISTING_CHARS, MAX_TOOLS
from entities.interface import Redactor, ToolError

MAX_PAGES = 200
MAX_DESCRIPTION_CHARS = 4000


async def offering(client: Client, redactor: Redactor) -> tuple[list[ListedTool], dict[str, Reader]]:
    """Every tool, and by name those of them that are not the server's own."""
    own = {tool.name: _listed(tool, redactor) for tool in await _all_tools(client)}
    readers = {beside(reader.tool.name, own): reader for reader in await readers_of(client)}
    return [*own.values(), *(replace(reader.tool, name=name) for name, reader in readers.items())], readers


def _listed(tool: Tool, redactor: Redactor) -> ListedTool:
    parameters, renamed = with_safe_keys(masked(tool.input_schema, redactor))
    description = redactor(tool.description or "")[:MAX_DESCRIPTION_CHARS]
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return ListedTool(tool.name, description, parameters, renamed, read_only)


async def _all_tools(client: Client) -> list[Tool]:
    tools: dict[str, Tool] = {}
    cursors: list[str | None] = [None]
    size = 0
    while len(tools) <= MAX_TOOLS and size <= MAX_LISTING_CHARS:
        if cursors[-1] == "" or cursors[-1] in cursors[:-1]:
            return list(tools.values())
        if len(cursors) > MAX_PAGES:
            break
        try:
            page = await client.list_tools(cursor=cursors[-1])
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                return []
            raise
        tools |= {tool.name: tool for tool in page.tools}
        size += sum(json_chars([tool.name, tool.input_schema]) for tool in page.tools)
        cursors.append(page.next_cursor)
    raise ToolError(f"Its list of tools is past {MAX_TOOLS} tools, {MAX_PAGES} pages or 4 MB.")


def masked(value: Any, redact: Redactor) -> Any:
    if isinstance(value, dict):
        return {key: masked(each, redact) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value
