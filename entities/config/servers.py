"""How to reach an MCP server. Entries pasted from another client's `mcpServers` block are understood."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from entities.config.presets import PRESETS
from entities.config.section import Block

INPUT = re.compile(r"\$\{input:([^}]+)\}")
"""A value that VS Code asks its user for."""
WORKSPACE = "workspaceFolder"

_KEYS = {
    **dict.fromkeys(("type", "transportType"), "transport"),
    **dict.fromkeys(("serverUrl", "httpUrl", "baseUrl"), "url"),
    **dict.fromkeys(("workingDirectory", "working_directory"), "cwd"),
    "environment": "env",
    "envFile": "env_file",
    "env_vars": "inherit_env",
    "http_headers": "headers",
    "tool_timeout_sec": "timeout",
}
_OTHER_CLIENTS_KEYS = {
    *("alwaysAllow", "autoApprove", "description", "dev", "disabled", "enabled", "gallery", "source"),
    *("startup_timeout_sec", "trust", "version"),
}
_TRANSPORTS = {"local": "stdio", "remote": "http"}
_STREAMABLE = re.compile(r"streamable[-_ ]?http|http[-_ ]?stream(able)?")
_ENV_PLACEHOLDER = re.compile(r"\$?\{env:(\w+)\}")
_EDITOR_VARIABLES = {
    "${workspaceFolder}": f"${{{WORKSPACE}:-.}}",
    "${workspaceRoot}": f"${{{WORKSPACE}:-.}}",
    "${userHome}": "${HOME}",
    "${pathSeparator}": "/",
    "${/}": "/",
}


class McpServer(Block):
    preset: str | None = Field(
        None, exclude=True, description=f"A hosted server, in place of its `url`: {', '.join(PRESETS)}."
    )
    transport: Literal["stdio", "http", "sse"] = Field(
        description="Default: stdio for a `command`, sse for a `url` that ends in /sse, else http."
    )
    url: str | None = Field(None, description="For http and sse.")
    headers: dict[str, str] = Field({}, description="For http and sse. Write secrets as ${NAME}.")
    command: str | None = Field(None, description="For stdio: a program, or a whole command line.")
    args: list[str] = []
    env: dict[str, str] = Field({}, description="Added to the child's minimal environment.")
    env_file: str | None = Field(None, description="A .env file of more variables for the child.")
    inherit_env: list[str] = Field([], description="Names of variables passed on to the child.")
    cwd: str | None = Field(None, description="Where the child runs. Default: the fleet's folder.")
    trusted: bool = Field(
        False, description="For stdio. Anyone may use its tools without an Operator's approval."
    )
    timeout: float = Field(120, gt=0, description="Seconds allowed for one call.")

    @model_validator(mode="before")
    @classmethod
    def _as_pasted(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        if is_disabled(entry):
            raise ValueError("this server is marked `disabled`")
        entry = respell_server(entry)
        if "preset" in entry:
            if (preset := PRESETS.get(str(entry["preset"]).lower())) is None:
                raise ValueError(f"`preset` is one of {', '.join(PRESETS)}")
            entry.setdefault("url", preset.url)
        if "transport" not in entry:
            if "command" not in entry and "url" not in entry:
                raise ValueError("a server needs a `command` or a `url`")
            is_sse = str(entry.get("url")).partition("?")[0].rstrip("/").endswith("/sse")
            entry["transport"] = "stdio" if "command" in entry else "sse" if is_sse else "http"
        return entry

    @model_validator(mode="after")
    def _fits_its_transport(self) -> Self:
        needed, other = ("command", "url") if self.transport == "stdio" else ("url", "command")
        if not getattr(self, needed):
            raise ValueError(f"the transport {self.transport} needs a `{needed}`")
        if getattr(self, other):
            raise ValueError("a server has a `command` or a `url`, not both")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        return self


def is_disabled(entry: dict[str, Any]) -> bool:
    disabled, enabled = (str(entry.get(key)).lower() for key in ("disabled", "enabled"))
    return disabled in ("true", "yes", "on") or enabled in ("false", "no", "off")


def respell_server(entry: dict[str, Any]) -> dict[str, Any]:
    """The same entry in populace's words. It may be partial, as when an Entity amends its template's."""
    entry = _flattened(entry)
    ours = {
        _KEYS[key] if key in _KEYS and not entry.get(_KEYS[key]) else key: value
        for key, value in entry.items()
        if key not in _OTHER_CLIENTS_KEYS and value not in (None, "")
    }
    if isinstance(transport := ours.get("transport"), str):
        ours["transport"] = _transport(transport)
        if _transport(str(ours.get("type"))) == ours["transport"]:
            del ours["type"]
    if isinstance(ours.get("args"), list):
        ours["args"] = [_text(argument) for argument in ours["args"]]
    for key in ("url", "command", "cwd", "env_file"):
        if isinstance(ours.get(key), str):
            ours[key] = _text(ours[key].strip())
    for key in ("env", "headers"):
        if isinstance(ours.get(key), dict):
            ours[key] = {name: _text(value) for name, value in ours[key].items()}
    return ours


def variable_for(input: str) -> str:
    """`${input:my-key}` is `${MY_KEY}` here."""
    return re.sub(r"[^A-Z0-9_]|^(?=\d)", "_", input.upper())


def _flattened(entry: dict[str, Any]) -> dict[str, Any]:
    """Some clients nest a server's keys, or give its command as a list."""
    entry = dict(entry)
    for key in ("transport", "requestInit"):
        if isinstance(entry.get(key), dict):
            entry |= entry.pop(key)
    match entry.get("command"):
        case [command, *args] if not entry.get("args"):
            entry |= {"command": command, "args": args}
        case {"path": command, **rest}:
            entry |= {"command": command} | {str(key): value for key, value in rest.items()}
    if (variable := entry.get("bearer_token_env_var")) and isinstance(
        headers := entry.get("http_headers", {}), dict
    ):
        del entry["bearer_token_env_var"]
        entry["http_headers"] = headers | {"Authorization": f"Bearer ${{{variable}}}"}
    return entry


def _transport(spelling: str) -> str:
    word = _STREAMABLE.sub("http", spelling.strip().lower())
    return _TRANSPORTS.get(word, word)


def _text(value: Any) -> Any:
    if isinstance(value, str):
        for theirs, ours in _EDITOR_VARIABLES.items():
            value = value.replace(theirs, ours)
        value = INPUT.sub(lambda match: f"${{{variable_for(match[1])}}}", value)
        return _ENV_PLACEHOLDER.sub(r"${\1}", value)
    return str(value).lower() if isinstance(value, bool | int | float) else value


def name_for(label: str) -> str:
    """Other clients take any text as a server's name: their `My Server` is `my-server` here."""
    return re.sub(r"[^a-z0-9_-]+", "-", label.lower()).strip("-_")[:64] or label
