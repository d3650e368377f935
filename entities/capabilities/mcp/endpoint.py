"""A server's settings with their secrets filled in. An `Endpoint` never leaves its actor."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from entities.base.secrets import PLACEHOLDER, RESERVED_PREFIXES
from entities.capabilities.mcp.command_line import argv_of, in_home
from entities.capabilities.mcp.registration import Registration
from entities.config.servers import WORKSPACE
from entities.gates.redaction import variables_in
from entities.interface import ConfigError, Secrets, Services
from entities.services.vault import Vault

SCHEMES = ("https", "http")
MAX_MESSAGE_BYTES = 16 << 20
MINIMAL_ENVIRONMENT = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|auth|credential|cookie|session|(^|_)(pat|pass)$", re.IGNORECASE
)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    transport: str
    url: str
    headers: Mapping[str, str]
    allow: Sequence[str]
    """The private addresses that it may be at."""
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    credentials: frozenset[str]
    """What must be masked in everything that the server says."""


def stored_values(registration: Registration, vault: Vault) -> dict[str, dict[str, str]]:
    """Its `headers` and `env`, before `${…}` is expanded."""
    if registration.sealed is None:
        return {"headers": registration.server.headers, "env": registration.server.env}
    values: dict[str, dict[str, str]] = vault.open(registration.sealed, registration.connection)
    return values


def expander(registration: Registration, secrets: Secrets) -> Callable[[str], str]:
    if registration.player:
        return str
    return _preferring({WORKSPACE: str(registration.base_dir)}, secrets.expand)


def allowed(registration: Registration, allow_mcp: Sequence[str]) -> Sequence[str]:
    return () if registration.player else tuple(allow_mcp)


def check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError("A header's name can hold only letters, digits and marks such as - and _.")
        if not _HEADER_VALUE.fullmatch(value):
            raise ConfigError(f"The {name} header must be one line of ASCII.")


def resolve(registration: Registration, allow_mcp: Sequence[str], site: Services, vault: Vault) -> Endpoint:
    """Raises `ConfigError`, as for a variable that is not set."""
    server, expand = registration.server, expander(registration, site.secrets)
    if registration.player and server.transport == "stdio":
        raise ConfigError("Only an Operator's server can use stdio.")
    stored = stored_values(registration, vault)
    url = expand(server.url or "")
    headers = {name: expand(value).strip() for name, value in stored["headers"].items()}
    check_headers(headers)
    own = {name: expand(value) for name, value in stored["env"].items()}
    expand = _preferring(own, expand)
    env = {name: site.environ[name] for name in MINIMAL_ENVIRONMENT if name in site.environ}
    env |= {name: value for name in server.inherit_env if (value := site.secrets.find(name))}
    if server.env_file:
        env |= _variables_of(registration.base_dir / in_home(expand(server.env_file), env))
    env |= own
    cwd = registration.base_dir / in_home(expand(server.cwd or ""), env)
    argv = argv_of(server.command, server.args, expand, cwd, env) if server.command else []

    named = [] if registration.player else variables_in([server.model_dump(), *map(_texts, stored.values())])
    credentials = {
        value
        for name in named
        if name not in MINIMAL_ENVIRONMENT
        for value in (own.get(name, ""), site.secrets.find(name) or "")
    }
    credentials.update(_evident_secrets([*headers.items(), *env.items(), *parse_qsl(url.partition("?")[2])]))
    credentials.update(_PASSWORD_IN_URL.findall(" ".join([*argv, *env.values()])))
    return Endpoint(
        server.transport,
        url,
        headers,
        allowed(registration, allow_mcp),
        argv,
        env,
        cwd,
        # A child's stderr is masked line by line.
        frozenset(credentials).union(*(credential.splitlines() for credential in credentials)),
    )


def _texts(values: Mapping[str, str]) -> list[str]:
    return list(values.values())


def _evident_secrets(pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Values that were written out, under a name that suggests a secret."""
    for name, value in pairs:
        if _SECRET_NAME.search(name):
            yield value
            yield value.rpartition(" ")[2]  # without `Bearer`


def _preferring(values: Mapping[str, str], expand: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: PLACEHOLDER.sub(lambda match: values.get(match["name"]) or expand(match[0]), text)


def _variables_of(file: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        with file.open(encoding="utf-8-sig") as stream:
            values = dotenv_values(stream=stream, interpolate=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Its `env_file` can't be read: {error}") from None
    return {name: value or "" for name, value in values.items() if not name.startswith(RESERVED_PREFIXES)}
