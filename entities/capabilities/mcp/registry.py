"""Registers, changes and removes shared servers, as the bridge does."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from entities.base.errors import TooMany
from entities.base.json_size import json_chars
from entities.base.secrets import PLACEHOLDER, check_name
from entities.capabilities.mcp import oauth_rows
from entities.capabilities.mcp.endpoint import SCHEMES, allowed, check_headers, expander, stored_values
from entities.capabilities.mcp.registration import Registration, of_connection, own_by_name, shared
from entities.catalog.cleaning import NAME_RULE, is_name
from entities.catalog.grants import drop_server
from entities.catalog.problems import shown
from entities.catalog.rows import encode
from entities.config.servers import McpServer, respell_server
from entities.gates.addresses import Guard
from entities.interface import ConfigError, Conflict, NotFound, NotOperator, Refused, Services, TooLarge, Tx
from entities.services.vault import Vault
from entities.store import audit
from entities.store.declarations import LOCK, load_settings

MAX_SERVERS = 1000
MAX_SERVERS_PER_PLAYER = 20
MAX_SETTINGS_CHARS = 64_000
MAX_PLAYERS_TIMEOUT_SECONDS = 600
LOOKUP_SECONDS = 3.0

_STDIO_KEYS = ("command", "args", "env", "env_file", "inherit_env", "cwd")


def find(tx: Tx, name: str, player: str | None, entity: str | None = None) -> Registration:
    """A Player finds only their own. An Operator also finds an Entity's own, by its name if that is unique."""
    found: list[Registration] = []
    if is_name(name) and (entity is None or is_name(entity)):
        named = of_connection(tx, f"mcp/{entity}/{name}") if entity else shared(tx, name)
        found = [named] if named else [] if entity else list(islice(own_by_name(tx, name), 2))
    if not found:
        raise NotFound(f"There is no MCP server `{shown(name)}`.")
    if player is not None and found[0].player != player:
        raise NotOperator("Only an Operator may use a server that someone else registered.")
    if len(found) > 1:
        raise Conflict(f"Several Entities have a server `{name}` of their own. Add ?entity=<id>.")
    return found[0]


def remove(tx: Tx, name: str, player: str | None) -> Registration:
    """Its grants, secrets and tokens go in the same transaction."""
    tx.lock(LOCK)
    registration = _editable(find(tx, name, player))
    audit.record(tx, "server.removed", name, before=_audited(registration))
    drop_server(tx, name)
    return registration


@dataclass(frozen=True, slots=True)
class Registry:
    site: Services
    vault: Vault
    player: str | None
    """Who asks, unless it is an Operator."""

    async def register(self, entries: Mapping[str, Mapping[str, Any]]) -> list[Registration]:
        """All of them, or none."""
        folder = await self.site.store.read(_folder_of_files)
        base_dir = Path(folder) if folder else self.site.home.root
        new = []
        for name, entry in entries.items():
            server, values = self._read(name, respell_server(dict(entry)), self.player)
            new.append(self._sealed(Registration(name, server, base_dir, None, "api", self.player), values))
        await self._check_urls(new)
        await self.site.store.write(self._insert, new)
        return new

    async def change(self, name: str, changes: Mapping[str, Any]) -> Registration:
        """What is left out stays as it was, and null clears. So it is with each name in `env` and `headers`."""
        old = _editable(await self.site.store.read(find, name, self.player))
        if changes.get("name", name) != name:
            raise ConfigError("A server can't be renamed: its grants and its tools go by its name.")
        server, values = self._read(name, self._amended(old, changes), old.player)
        new = self._sealed(replace(old, server=server), values)
        if server.url != old.server.url:
            await self._check_urls([new])
        await self.site.store.write(_update, old, new, self._with_values(old), self._with_values(new))
        return new

    def _with_values(self, registration: Registration) -> dict[str, Any]:
        """The audit trail says which of the values changed, and masks them."""
        with suppress(ConfigError):
            return _audited(registration) | stored_values(registration, self.vault)
        return _audited(registration)

    def _amended(self, old: Registration, changes: Mapping[str, Any]) -> dict[str, Any]:
        given = respell_server({key: value for key, value in changes.items() if key != "name"})
        cleared = {key for key, value in changes.items() if value is None}
        if "preset" in given:
            given["url"] = self._read(old.name, {"preset": given.pop("preset")}, old.player)[0].url
        if _origin(given.get("url", old.server.url)) != _origin(old.server.url):
            cleared |= {"headers", "authorization"}  # they were given for the old address
        was_stdio = old.server.transport == "stdio"
        if ("url" if was_stdio else "command") in given:
            cleared |= {"transport", *(_STDIO_KEYS if was_stdio else ("url", "headers", "authorization"))}
        entry = {key: value for key, value in old.server.model_dump().items() if key not in cleared} | given
        for key in ("env", "headers"):
            if isinstance(new := given.get(key, {}), dict):
                kept = [name for name in getattr(old.server, key) if _stays(key, name, given, cleared)]
                # With the key lost, a change that replaces every secret still goes through.
                values = {name: stored_values(old, self.vault)[key][name] for name in kept}
                entry[key] = values | {name: value for name, value in new.items() if value is not None}
        return entry

    def _read(self, name: str, entry: dict[str, Any], owner: str | None) -> tuple[McpServer, dict[str, Any]]:
        """The settings that may be shown, and the values that may not."""
        if owner is not None and (entry.get("transport") == "stdio" or any(map(entry.get, _STDIO_KEYS))):
            raise NotOperator("Only an Operator's server can use stdio: it runs a command on the host.")
        if not is_name(name):
            raise ConfigError(f"`{shown(name)}` is not a server's name: {NAME_RULE}")
        if json_chars(entry) > MAX_SETTINGS_CHARS:
            raise TooLarge(f"{name}: a server's settings may hold {MAX_SETTINGS_CHARS} characters at most.")
        authorization = entry.pop("authorization", None)
        try:
            server = McpServer.model_validate(entry)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, [name, *problem['loc']]))}: {problem['msg'].removeprefix('Value error, ')}"
                for problem in error.errors()[:10]
            ]
            raise ConfigError("\n".join(problems)) from None
        headers = {key: value.strip() for key, value in server.headers.items()}
        if authorization is not None:
            if not isinstance(authorization, str) or server.transport == "stdio":
                raise ConfigError(f"{name}: `authorization` is the text of a header, for http and sse.")
            _pop_authorization(headers)
            headers["Authorization"] = authorization.strip()
        check_headers(headers)
        named = PLACEHOLDER.findall(json.dumps([server.model_dump(), headers])) if owner is None else []
        for variable in (*server.inherit_env, *(name for name, _ in named)):
            check_name(variable)
        if owner is not None and server.timeout > MAX_PLAYERS_TIMEOUT_SECONDS:
            raise ConfigError(f"{name}: `timeout` may be {MAX_PLAYERS_TIMEOUT_SECONDS} seconds at most.")
        names = {"headers": dict.fromkeys(headers, ""), "env": dict.fromkeys(server.env, "")}
        return server.model_copy(update=names), {"headers": headers, "env": server.env}

    def _sealed(self, registration: Registration, values: dict[str, Any]) -> Registration:
        sealed = self.vault.seal(values, registration.connection) if any(values.values()) else None
        return replace(registration, sealed=sealed)

    async def _check_urls(self, registrations: Sequence[Registration]) -> None:
        allow_mcp = (await self.site.store.read(load_settings)).network.allow_mcp
        await asyncio.gather(*(self._check_url(each, allow_mcp) for each in registrations if each.server.url))

    async def _check_url(self, registration: Registration, allow_mcp: Sequence[str]) -> None:
        """A name that can't be looked up just now passes. Every connection is checked again."""
        url = expander(registration, self.site.secrets)(registration.server.url or "")
        guard = Guard(allowed(registration, allow_mcp))
        try:
            guard.check_url(url, SCHEMES)
            with suppress(OSError):
                await asyncio.wait_for(guard.resolve(urlsplit(url).hostname or "", 443), LOOKUP_SECONDS)
        except Refused as refusal:
            is_private = "`network`" in str(refusal) and registration.player is None
            hint = " To allow it, add it to `network.allow_mcp` in default.yaml." if is_private else ""
            raise ConfigError(f"{registration.name}: {refusal}{hint}") from None

    def _insert(self, tx: Tx, registrations: Sequence[Registration]) -> None:
        tx.lock(LOCK)
        for new in registrations:
            if shared(tx, new.name) or next(own_by_name(tx, new.name), None):
                raise Conflict(f"The name `{new.name}` is taken by another server.")
            tx.run(
                "INSERT INTO servers (name, source, owner, body, base_dir) VALUES (?, 'api', ?, ?, ?)",
                new.name,
                new.player,
                encode(new.server.model_dump()),
                str(new.base_dir),
            )
            _finish_change(tx, new)
            audit.record(tx, "server.added", new.name, after=_audited(new))
        if tx.value("SELECT count(*) FROM servers") > MAX_SERVERS:
            raise TooMany(f"A fleet may have {MAX_SERVERS} servers at most.")
        if tx.value("SELECT count(*) FROM servers WHERE owner = ?", self.player) > MAX_SERVERS_PER_PLAYER:
            raise TooMany(f"A Player may register {MAX_SERVERS_PER_PLAYER} servers at most.")


def _folder_of_files(tx: Tx) -> str | None:
    """Where the fleet's files were applied, which is where an Operator expects relative paths to start."""
    folder: str | None = tx.value(
        "SELECT base_dir FROM entities WHERE source = 'file' AND declaration IS NOT NULL ORDER BY id LIMIT 1"
    )
    return folder


def _stays(key: str, name: str, given: Mapping[str, Any], cleared: set[str]) -> bool:
    """Whether a change leaves this stored variable or header as it is."""
    if key == "env":
        return key not in cleared and name not in given.get(key, ())
    if name.lower() in map(str.lower, given.get(key, ())):
        return False
    return (
        "authorization" not in {*cleared, *given} if name.lower() == "authorization" else key not in cleared
    )


def _audited(registration: Registration) -> dict[str, Any]:
    owner = {"owner": registration.player} if registration.player else {}
    return registration.server.model_dump(exclude_defaults=True) | owner


def _update(tx: Tx, old: Registration, new: Registration, before: Any, after: Any) -> None:
    tx.lock(LOCK)
    if shared(tx, old.name) != old:
        raise Conflict(f"`{old.name}` was changed or removed meanwhile. Try again.")
    tx.run("UPDATE servers SET body = ? WHERE name = ?", encode(new.server.model_dump()), new.name)
    if new.server.url != old.server.url:
        if new.connection in oauth_rows.signed_in(tx):
            audit.record(tx, "server.signed_out", new.name)
        oauth_rows.forget(tx, new.connection)
    _finish_change(tx, new)
    if before != after:
        audit.record(tx, "server.changed", new.name, before, after)


def _finish_change(tx: Tx, new: Registration) -> None:
    tx.run("DELETE FROM mcp_secrets WHERE server = ?", new.name)
    if new.sealed:
        tx.run("INSERT INTO mcp_secrets VALUES (?, ?)", new.name, new.sealed)
    tx.run("UPDATE fleet SET revision = revision + 1")


def _editable(registration: Registration) -> Registration:
    if registration.source != "api":
        where = f"the Entity {registration.entity}" if registration.entity else "default.yaml"
        raise Conflict(f"`{registration.name}` is declared in {where}. Change it there, and apply.")
    return registration


def _origin(url: object) -> str:
    return "/".join(str(url).lower().partition("?")[0].split("/")[:3])


def _pop_authorization(headers: dict[str, str]) -> str | None:
    values = [headers.pop(name) for name in list(headers) if name.lower() == "authorization"]
    return values[-1] if values else None
