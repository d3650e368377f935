"""Reads the MCP settings of another client, or the block in a server's README."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from entities.api.bodies import storable_json
from entities.catalog.problems import shown
from entities.config.servers import INPUT, McpServer, is_disabled, name_for, respell_server, variable_for
from entities.interface import ConfigError, TooLarge

MAX_PASTED_SERVERS = 100
MAX_PASTED_CHARS = 100_000
LONGEST_TIMEOUT_SECONDS = 3600
"""Some clients count in seconds and some in milliseconds. A larger number is taken for milliseconds."""

_WRAPPERS = ("mcpServers", "mcp_servers", "servers", "context_servers", "mcp")
_TOOL_FILTERS = {"tools", "includeTools", "excludeTools", "disabledTools", "enabled_tools", "disabled_tools"}
_OUR_KEYS = {*McpServer.model_fields, "authorization"}
_BARE_VARIABLE = re.compile(r"^(Bearer |)\$([A-Z_][A-Z0-9_]*)$")
_FENCE = re.compile(r"(?m)^ *```\w*[ \r]*$")
_EXAMPLE = 'Paste a block such as {"mcpServers": {"search": {"url": "https://…"}}}.'


@dataclass(frozen=True, slots=True)
class ServerInput:
    """A value that the pasted settings leave for their user to give."""

    id: str
    description: str
    secret: bool


@dataclass(frozen=True, slots=True)
class Pasted:
    entries: dict[str, dict[str, Any]]
    """Under names that are valid here."""
    skipped: list[str]
    warnings: list[str]
    inputs: list[ServerInput]
    """Those that have no value yet."""


def from_request(data: bytes) -> Pasted:
    """The settings themselves, or `{"text": …, "values": …}`. This blocks."""
    try:
        block = parse(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise ConfigError("This is not UTF-8. Save it as UTF-8.") from None
    if not isinstance(block, dict) or not isinstance(block.get("text"), str):
        return read(block, {})
    values = block.get("values") or {}
    if not isinstance(values, dict) or not all(isinstance(value, str) for value in values.values()):
        raise ConfigError("`values` holds a text for the id of each input.")
    return read(parse(block["text"]), values)


def parse(text: str) -> Any:
    """JSON, with the comments and trailing commas that editors allow, or Codex's TOML. This blocks."""
    try:
        return json.loads(storable_json(json.dumps(_loaded(text.removeprefix("\ufeff")), default=str)))
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("<string>:", "Line ")[:200].rstrip(".")
        raise ConfigError(f"This can't be read. {reason}. {_EXAMPLE}") from None


def _loaded(text: str) -> Any:
    import json5

    with suppress(json.JSONDecodeError):  # json5 is hundreds of times slower
        return json.loads(text, object_pairs_hook=_once_each)
    if len(text) > MAX_PASTED_CHARS:
        raise TooLarge(f"What is not strict JSON may have {MAX_PASTED_CHARS:,} characters at most.")
    text = _FENCE.sub("", text)
    if re.search(r"(?m)^[ \t]*\[mcp_servers\b", text):
        return tomllib.loads(text)
    is_fragment = text.lstrip().startswith('"')
    return json5.loads(f"{{{text}\n}}" if is_fragment else text, object_pairs_hook=_once_each)


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ConfigError(f"`{shown(key)}` is given twice.")
        found[key] = value
    return found


def read(block: Any, values: Mapping[str, str]) -> Pasted:
    """`values` are for the inputs, by id."""
    servers, declared = _unwrapped(block)
    if len(servers) > MAX_PASTED_SERVERS:
        raise TooLarge(f"A block may hold {MAX_PASTED_SERVERS} servers at most.")
    defaults = {id: each["default"] for id, each in declared.items() if isinstance(each.get("default"), str)}
    values = defaults | {id: value for id, value in values.items() if value}
    pasted = Pasted({}, [], [], [])
    for label, entry in servers.items():
        if is_disabled(entry):
            pasted.skipped.append(label)
            continue
        if (name := name_for(label)) in pasted.entries:
            raise ConfigError(f"Two of these servers would be named `{shown(name)}`. Rename one.")
        ours = _known_keys(name, respell_server(entry), pasted.warnings)
        for id in dict.fromkeys(INPUT.findall(json.dumps(entry, ensure_ascii=False))):
            about = declared.get(id, {})
            wanted = ServerInput(id, str(about.get("description") or id), about.get("password") is True)
            if id in values:
                _fill(name, ours, wanted, values[id])
            elif wanted not in pasted.inputs:
                pasted.inputs.append(wanted)
        pasted.entries[name] = ours
    return pasted


def _unwrapped(block: Any) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]:
    """The servers by their labels, and the inputs by their ids."""
    inputs: dict[str, dict[str, Any]] = {}
    while isinstance(block, dict):
        if isinstance(block.get("inputs"), list):
            inputs |= {str(each.get("id")): each for each in block["inputs"] if isinstance(each, dict)}
        projects = block.get("projects")
        if isinstance(projects, dict) and not _is_entry(projects) and not block.get("mcpServers"):
            raise ConfigError(
                "These servers belong to Claude Code's projects. Paste one project's `mcpServers`."
            )
        if not (keys := [key for key in _WRAPPERS if key in block and not _is_entry(block[key])]):
            break
        block = next((block[key] for key in keys if block[key]), None)
    if _is_entry(block):
        if "name" not in block:
            raise ConfigError(f"This server has no name. {_EXAMPLE}")
        block = [block]
    if isinstance(block, list) and all(_is_entry(each) and "name" in each for each in block):
        if len({str(each["name"]) for each in block}) < len(block):
            raise ConfigError("Two of these servers have the same name. Rename one.")
        block = {str(each["name"]): each for each in block}
    if not isinstance(block, dict):
        raise ConfigError(_EXAMPLE)
    servers = {key: each for key, each in block.items() if key not in ("inputs", "$schema")}
    if not servers or not all(isinstance(each, dict) for each in servers.values()):
        raise ConfigError(_EXAMPLE)
    return servers, inputs


def _is_entry(value: Any) -> bool:
    ours = respell_server(value) if isinstance(value, dict) else {}
    return any(isinstance(ours.get(key), str) for key in ("command", "url", "preset"))


def _known_keys(name: str, entry: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    for key in entry.keys() & _TOOL_FILTERS:
        if entry[key] not in ([], ["*"]):
            warnings.append(
                f"{name}: `{key}` is not used. To limit its tools, grant each as `mcp:{name}/<tool>`."
            )
    for key in sorted(entry.keys() - _OUR_KEYS - _TOOL_FILTERS - {"name"}):
        warnings.append(f"{name}: `{shown(key)}` is not used.")
    ours = {key: value for key, value in entry.items() if key in _OUR_KEYS}
    for key in ("env", "headers"):
        if isinstance(ours.get(key), dict):
            ours[key] = {
                inner: _BARE_VARIABLE.sub(r"\1${\2}", text) if isinstance(text, str) else text
                for inner, text in ours[key].items()
            }
    if isinstance(timeout := ours.get("timeout"), int | float) and LONGEST_TIMEOUT_SECONDS < timeout < 1e12:
        ours["timeout"] = timeout / 1000
    return ours


def _fill(name: str, entry: dict[str, Any], input: ServerInput, value: str) -> None:
    """A value for the command line goes into `env`, which is encrypted, and is read from there."""
    variable = variable_for(input.id)
    placeholder = f"${{{variable}}}"
    for key in ("env", "headers"):
        if isinstance(entry.get(key), dict):
            entry[key] = {
                inner: text.replace(placeholder, value) if isinstance(text, str) else text
                for inner, text in entry[key].items()
            }
    if placeholder in str(entry.get("url")):
        if input.secret:
            raise ConfigError(
                f"{name}: a `url` is not encrypted, so it can't hold the secret `{shown(input.id)}`. "
                f"Give it no value here, and set the variable {variable} for the fleet."
            )
        entry["url"] = str(entry["url"]).replace(placeholder, value)
    is_named = placeholder in str([entry.get(key) for key in ("command", "args", "cwd", "env_file")])
    if is_named and isinstance(entry.setdefault("env", {}), dict):
        entry["env"][variable] = value
