"""The tools of MCP servers: `mcp:<server>` grants all of one server's, and `mcp:<server>/<tool>` one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from entities.capabilities.mcp.answering import ANSWER, answer_tool, asker_of, result_of
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.names import beside, model_names
from entities.capabilities.mcp.reach import call_tool
from entities.capabilities.mcp.registration import Registration
from entities.capabilities.mcp.schemas import without_nulls
from entities.capabilities.mcp.toolbox import StoredServer, Toolbox
from entities.interface import Context, Family, Offer, Result, Tool, ToolSpec


class _Offers(Toolbox):
    """Hands out the same tools for as long as nothing changes, so that each is serialised once."""

    _last: tuple[object, Offer] = (None, Offer())

    async def offer(self, ctx: Context, targets: Sequence[str]) -> Offer:
        servers = sorted({target.partition("/")[0] for target in targets})
        stored_servers, problems = await self.survey(ctx.entity, servers)
        key = (
            set(targets),
            [(stored.registration, stored.status.digest, stored.status.asks) for stored in stored_servers],
        )
        if key != self._last[0]:
            self._last = (key, _granted(stored_servers, set(targets)))
        notes = {
            f"The MCP server `{stored.registration.name}`": _not_offered(stored, targets)
            for stored in stored_servers
        } | {
            f"The MCP server `{server}`": "It is unreachable right now, so its tools are missing or will fail. "
            f"{problem.splitlines()[0]} Say so if someone needs them."
            for server, problem in problems.items()
        }
        return replace(self._last[1], notes=notes)


def _not_offered(stored: StoredServer, targets: Sequence[str]) -> str:
    prefix = f"{stored.registration.name}/"
    wanted = {target.removeprefix(prefix) for target in targets if target.startswith(prefix)}
    if missing := wanted and sorted(wanted - {tool.name for tool in stored.tools}):
        return f"It does not offer these tools, which you were granted: {', '.join(missing)}."
    return ""


def _granted(stored_servers: Sequence[StoredServer], targets: set[str]) -> Offer:
    # A Player's server comes last, so that it can't take the name by which an approval rule knows another's tool.
    stored_servers = sorted(stored_servers, key=lambda stored: stored.registration.player is not None)
    listed = [(stored.registration, tool) for stored in stored_servers for tool in stored.tools]
    answering = [
        (stored.registration, beside(ANSWER, {tool.name for tool in stored.tools}))
        for stored in stored_servers
        if stored.status.asks
    ]
    names = model_names(
        [(registration.name, tool.name) for registration, tool in listed]
        + [(registration.name, own_name) for registration, own_name in answering]
    )
    tools, grants = [], {}
    for registration, tool in listed:
        sufficient = (registration.name, f"{registration.name}/{tool.name}")
        if targets.intersection(sufficient):
            name = names[registration.name, tool.name]
            tools.append(_tool(name, registration, tool))
            grants[name] = [f"mcp:{target}" for target in sufficient]
    for registration, own_name in answering:
        name, answer = names[registration.name, own_name], answer_tool(registration)
        tools.append(replace(answer, spec=ToolSpec(name, answer.spec.description, answer.spec.parameters)))
        grants[name] = [f"mcp:{each}" for each in sorted(targets) if each.split("/")[0] == registration.name]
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
        arguments = without_nulls(arguments, listed.parameters, listed.parameters)
        if missing := [key for key in listed.parameters.get("required", ()) if key not in arguments]:
            raise ValueError(f"These arguments are required: {', '.join(missing)}.")
        try:
            to_json([[[arguments]]])  # as deep as in a request, whose failure would break a shared connection
        except ValueError:
            raise ValueError("They are nested too deeply, or hold half of a surrogate pair.") from None
        return {listed.renamed.get(key, key): value for key, value in arguments.items()}

    async def run(ctx: Context, arguments: dict[str, Any]) -> Result:
        call = call_tool(
            ctx.site.fleet,
            registration.connection,
            listed.name,
            arguments,
            ctx.site.instrumentation.traceparent(),
            ctx.caller,
            asker_of(ctx),
        )
        return await result_of(ctx, registration.name, call)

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
