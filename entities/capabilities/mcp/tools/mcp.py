"""The tools of MCP servers: `mcp:<server>` grants all of one server's, and `mcp:<server>/<tool>` one."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.names import model_names
from entities.capabilities.mcp.reach import call_tool
from entities.capabilities.mcp.registration import Registration
from entities.capabilities.mcp.results import as_result
from entities.capabilities.mcp.toolbox import StoredServer, Toolbox
from entities.interface import Context, Family, Offer, Result, Tool, ToolError, ToolSpec


class _Offers(Toolbox):
    """Hands out the same tools for as long as nothing changes, so that each is serialised once."""

    _last: tuple[object, Offer] = (None, Offer())

    async def offer(self, ctx: Context, targets: Sequence[str]) -> Offer:
        servers = sorted({target.partition("/")[0] for target in targets})
        stored_servers, problems = await self.survey(ctx.entity, servers)
        key = (set(targets), [(stored.registration, stored.status.digest) for stored in stored_servers])
        if key != self._last[0]:
            self._last = (key, _granted(stored_servers, set(targets)))
        notes = {f"The MCP server `{server}`": "" for server in servers} | {
            f"The MCP server `{server}`": "It is unreachable right now, so its tools are missing or will fail. "
            f"{problem.splitlines()[0]} Say so if someone needs them."
            for server, problem in problems.items()
        }
        return replace(self._last[1], notes=notes)


def _granted(stored_servers: Sequence[StoredServer], targets: set[str]) -> Offer:
    # A Player's server comes last, so that it can't take the name by which an approval rule knows another's tool.
    stored_servers = sorted(stored_servers, key=lambda stored: stored.registration.player is not None)
    listed = [(stored.registration, tool) for stored in stored_servers for tool in stored.tools]
    names = model_names((registration.name, tool.name) for registration, tool in listed)
    tools, grants = [], {}
    for registration, tool in listed:
        sufficient = (registration.name, f"{registration.name}/{tool.name}")
        if targets.intersection(sufficient):
            name = names[registration.name, tool.name]
            tools.append(_tool(name, registration, tool))
            grants[name] = [f"mcp:{target}" for target in sufficient]
    instructions = [
        f"The MCP server `{stored.registration.name}` says this of its tools:\n{stored.status.instructions}"
        for stored in stored_servers
        if stored.status.instructions
        and stored.registration.player is None  # a Player's words stay out of the prompt
    ]
    players = [
        stored.registration.name for stored in stored_servers if stored.registration.player and stored.tools
    ]
    doubt = f"a Player wrote the descriptions of the MCP server {players[0]}" if players else None
    return Offer(tools, "\n\n".join(instructions) or None, grants, doubt=doubt)


def _tool(name: str, registration: Registration, listed: ListedTool) -> Tool[dict[str, Any]]:
    def parse(arguments: dict[str, Any]) -> dict[str, Any]:
        """The server checks the rest."""
        if missing := [key for key in listed.parameters.get("required", ()) if key not in arguments]:
            raise ValueError(f"These arguments are required: {', '.join(missing)}.")
        try:
            to_json([[[arguments]]])  # as deep as in a request, whose failure would break a shared connection
        except ValueError:
            raise ValueError("They are nested too deeply, or hold half of a surrogate pair.") from None
        return {listed.renamed.get(key, key): value for key, value in arguments.items()}

    async def run(ctx: Context, arguments: dict[str, Any]) -> Result:
        try:
            outcome = await call_tool(
                ctx.site.fleet,
                registration.connection,
                listed.name,
                arguments,
                ctx.site.instrumentation.traceparent(),
                ctx.caller,
            )
        except ToolError as error:
            # A result and not an exception: it may quote the server, so it is marked as untrusted too.
            return Result(f"The MCP server `{registration.name}` failed. {error}", is_error=True)
        return await asyncio.to_thread(as_result, outcome, ctx.folder / "mcp")

    description = listed.description or f"The tool {listed.name!r} of the MCP server {registration.name}."
    repeatable = listed.read_only and registration.player is None
    on_host = registration.server.transport == "stdio" and not (
        listed.read_only or registration.server.trusted
    )
    spec = ToolSpec(name, description, listed.parameters)
    return Tool(spec, parse, run, repeatable=repeatable, on_host=on_host, untrusted=True)


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    return await ctx.resources.get(_Offers, lambda: _Offers(ctx.site)).offer(ctx, targets)


FAMILY = Family("The tools of an MCP server.", targeted=True, offer=_offer)
