"""The registry of MCP servers. Registering one grants nothing."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import ConfigDict, Field

from entities.api.bodies import read_bytes
from entities.capabilities.mcp import listings, oauth_rows, pasted, registry
from entities.capabilities.mcp.connection import Connection
from entities.capabilities.mcp.pasted import Pasted, ServerInput
from entities.capabilities.mcp.reach import ask
from entities.capabilities.mcp.registration import Registration, all_shared, is_suspended, own
from entities.capabilities.mcp.registry import Registry
from entities.capabilities.mcp.sign_in import SignIn
from entities.catalog.cleaning import is_name
from entities.catalog.problems import shown
from entities.config.presets import PRESETS, ServerPreset
from entities.config.servers import INPUT, variable_for
from entities.interface import ConfigError, NotOperator, ToolError, Tx, Unreachable, load_declaration
from entities.interface.routes import Call, Shape, route
from entities.services.vault import Vault
from entities.store.declarations import no_such_entity

MAX_PASTED_BYTES = 2**20

_BY_NAME = (
    "Encrypted, and never read back. A change keeps the names that it leaves out, and null removes one."
)


class ServerChanges(Shape):
    """Also takes a file's other keys, such as `cwd` and `timeout`, and other clients' spellings."""

    model_config = ConfigDict(extra="allow")

    name: str | None = None
    preset: str | None = Field(None, description="In place of `url`. It is also the default `name`.")
    transport: str | None = Field(None, description="stdio, http or sse. Only an Operator may use stdio.")
    url: str | None = None
    command: str | None = None
    args: list[str | int | float | bool] | None = None
    env: dict[str, str | int | float | bool | None] | None = Field(None, description=_BY_NAME)
    headers: dict[str, str | None] | None = Field(None, description=_BY_NAME)
    authorization: str | None = Field(None, description="Encrypted, and never read back. null clears it.")


class Scope(Shape):
    entity: str | None = Field(None, description="For the servers in this Entity's own file.")


class SignInRequest(Shape):
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s{}?#@]+$",
        max_length=1000,
        description="The bridge's address as the browser sees it. Default: the one in this request.",
    )
    client_id: str | None = Field(
        None, max_length=2000, description="If the server registers no clients itself."
    )
    client_secret: str | None = Field(None, max_length=2000)


@dataclass(frozen=True, slots=True)
class Server:
    id: str
    name: str
    transport: str
    url: str | None
    command: str | None
    args: list[str]
    env_names: list[str]
    header_names: list[str]
    has_auth: bool
    signed_in: bool
    source: str
    owner: str | None
    entity: str | None
    error: str | None
    """Why the last attempt to reach it failed."""
    suspended: bool
    """Its Player no longer has access, so it is not used."""


@dataclass(frozen=True, slots=True)
class Servers:
    servers: list[Server]


@dataclass(frozen=True, slots=True)
class Imported:
    servers: list[Server]
    skipped: list[str]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class ServersPreview:
    names: list[str]
    skipped: list[str]
    warnings: list[str]
    inputs: list[ServerInput]


@dataclass(frozen=True, slots=True)
class ServerSignIn:
    signed_in_at: float | None


@dataclass(frozen=True, slots=True)
class ServerPresets:
    presets: list[ServerPreset]


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    description: str


@dataclass(frozen=True, slots=True)
class Passed:
    ok: bool
    tools: list[OfferedTool]


@dataclass(frozen=True, slots=True)
class Failed:
    ok: bool
    error: str


@route("GET", "/api/mcp-servers", "player")
async def list_servers(call: Call, query: Scope) -> Servers:
    """The shared servers, or one Entity's own. A Player sees those that they registered."""
    player = _player(call)
    if player and query.entity:
        raise NotOperator("Only an Operator may see an Entity's own servers.")

    def read(tx: Tx) -> list[Server]:
        found = _own_servers(tx, query.entity) if query.entity else all_shared(tx)
        return _described(tx, [each for each in found if player in (None, each.player)], call.site.clock())

    return Servers(await call.site.store.read(read))


@route("POST", "/api/mcp-servers", "player", status=201)
async def register_server(call: Call, body: ServerChanges) -> Server:
    """Nothing is connected to or started. The server's id is its name."""
    if not (name := body.name or (body.preset or "").lower()):
        raise ConfigError("A server needs a `name`.")
    entry = body.model_dump(exclude={"name"})
    _require_inputs(call, INPUT.findall(json.dumps(entry, ensure_ascii=False)))
    (server,) = await _register(call, {name: entry})
    return server


@route("GET", "/api/mcp-presets", "player")
async def list_server_presets(call: Call) -> ServerPresets:
    """Hosted servers that can be registered by `preset` alone."""
    return ServerPresets(list(PRESETS.values()))


@route("POST", "/api/mcp-servers/preview", "player", takes_bytes=True, body=dict[str, Any])
async def preview_servers(call: Call) -> ServersPreview:
    """What an import of this would register, and the inputs that it needs values for. Nothing is stored."""
    found = await _pasted(call)
    return ServersPreview(
        list(found.entries),
        found.skipped,
        found.warnings,
        [each for each in found.inputs if not _is_set(call, each.id)],
    )


@route("POST", "/api/mcp-servers/import", "player", status=201, takes_bytes=True, body=dict[str, Any])
async def import_servers(call: Call) -> Imported:
    """Register every server in another client's settings, or none. Those marked `disabled` are skipped.

    Send the settings themselves, or their `text` with `values` for their inputs.
    """
    found = await _pasted(call)
    _require_inputs(call, [each.id for each in found.inputs])
    return Imported(await _register(call, found.entries), found.skipped, found.warnings)


@route("PATCH", "/api/mcp-servers/{id}", "player")
async def change_server(call: Call, body: ServerChanges) -> Server:
    """What is left out stays as it was, and null clears."""
    changed = await (await _registry(call)).change(_name(call), body.model_dump(exclude_unset=True))
    await _tell_actor(call, changed)
    return (await call.site.store.read(_described, [changed], call.site.clock()))[0]


@route("DELETE", "/api/mcp-servers/{id}", "player")
async def remove_server(call: Call) -> dict[str, str]:
    """Every grant of it goes too."""
    removed = await call.site.store.write(registry.remove, _name(call), _player(call))
    await _tell_actor(call, removed)
    return {"id": removed.name}


@route("POST", "/api/mcp-servers/{id}/test", "player")
async def test_server(call: Call, query: Scope) -> Passed | Failed:
    """Connect and list its tools. This needs no grant, and a failure is an answer too."""
    connection = await _connection(call, query)
    try:
        tools = await ask(call.site.fleet, connection, lambda actor: actor.refresh())
    except ToolError as error:
        return Failed(False, str(error))
    return Passed(True, [OfferedTool(tool.name, tool.description) for tool in tools])


@route("POST", "/api/mcp-servers/{id}/oauth", "player")
async def start_sign_in(call: Call, query: Scope, body: SignInRequest) -> dict[str, str]:
    """Returns the `url` to open in a browser. It is good for ten minutes."""
    connection = await _connection(call, query)
    public_url = body.public_url or f"{call.request.scheme}://{call.request.host}"
    return {
        "url": await SignIn(call.site, call.token.person).start(
            connection, public_url, body.client_id, body.client_secret
        )
    }


@route("GET", "/api/mcp-servers/{id}/oauth", "player")
async def get_sign_in(call: Call, query: Scope) -> ServerSignIn:
    """When the server was last signed in to. It changes as a sign-in is finished."""
    connection, vault = await _connection(call, query), await asyncio.to_thread(Vault.of, call.site)
    at = await call.site.store.read(oauth_rows.get, vault, connection, oauth_rows.SINCE, call.site.clock())
    return ServerSignIn(float(at) if at else None)


@route("DELETE", "/api/mcp-servers/{id}/oauth", "player")
async def sign_out(call: Call, query: Scope) -> dict[str, str]:
    """Forget the server's tokens, and revoke them if it allows that."""
    await SignIn(call.site, call.token.person).undo(await _connection(call, query))
    return {"id": _name(call)}


@route("GET", oauth_rows.CALLBACK_PATH, "anyone")
async def finish_sign_in(call: Call) -> web.Response:
    """Where the browser returns. Its one-time `state` stands in for a token; without one this answers 401."""
    request = call.request
    connection = await SignIn(call.site).finish(
        request.query.get("state", ""), f"http://bridge{request.raw_path}"
    )
    return web.Response(
        text=f"Signed in to {connection.rpartition('/')[2]}. You can close this page.",
        headers={"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"},
    )


def _name(call: Call) -> str:
    return call.request.match_info["id"]


def _player(call: Call) -> str | None:
    return None if call.token.role == "operator" else call.token.person


async def _pasted(call: Call) -> Pasted:
    """The body is read here, because another client's file need not be strict JSON."""
    data = await read_bytes(call.request, MAX_PASTED_BYTES)
    return await asyncio.to_thread(pasted.from_request, data)


def _is_set(call: Call, input: str) -> bool:
    """An input with no value is read from a variable."""
    return _player(call) is None and call.site.secrets.find(variable_for(input)) is not None


def _require_inputs(call: Call, inputs: list[str]) -> None:
    if missing := [id for id in inputs if not _is_set(call, id)]:
        named = ", ".join(f"${{input:{shown(id)}}}" for id in missing)
        variables = (
            "" if _player(call) else f", or set {shown(', '.join(map(variable_for, missing)))} for the fleet"
        )
        raise ConfigError(f"There is no value for {named}. Write it in its place{variables}.")


async def _registry(call: Call) -> Registry:
    return Registry(call.site, await asyncio.to_thread(Vault.of, call.site), _player(call))


async def _register(call: Call, entries: dict[str, dict[str, Any]]) -> list[Server]:
    registered = await (await _registry(call)).register(entries)
    return await call.site.store.read(_described, registered, call.site.clock())


async def _connection(call: Call, scope: Scope) -> str:
    return (await call.site.store.read(registry.find, _name(call), _player(call), scope.entity)).connection


async def _tell_actor(call: Call, registration: Registration) -> None:
    """It would notice by itself within seconds."""
    with suppress(Unreachable, TimeoutError):
        await asyncio.wait_for(call.site.fleet.peek(registration.connection, Connection).nudge(), 2)


def _own_servers(tx: Tx, id: str) -> list[Registration]:
    if not is_name(id) or (entity := load_declaration(tx, id)) is None:
        raise no_such_entity(id)
    return [found for name in entity.mcp_servers if (found := own(entity, name))]


def _described(tx: Tx, registrations: list[Registration], now: float) -> list[Server]:
    signed_in = oauth_rows.signed_in(tx)
    return [
        Server(
            id=each.name,
            name=each.name,
            transport=each.server.transport,
            url=each.server.url,
            command=each.server.command,
            args=each.server.args,
            env_names=list(each.server.env),
            header_names=list(each.server.headers),
            has_auth="authorization" in map(str.lower, each.server.headers),
            signed_in=each.connection in signed_in,
            source=each.source,
            owner=each.player,
            entity=each.entity,
            error=listings.status(tx, each).error,
            suspended=is_suspended(tx, each, now),
        )
        for each in registrations
    ]
