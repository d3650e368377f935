"""`populace servers`"""

import json
import sys
import time
import webbrowser
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from entities.base.errors import UserError
from entities.cli.client import Client, entity_path
from entities.cli.terminal import AsJson, one_line, plain, print_json, print_table
from entities.config.presets import PRESETS

SERVERS = "/api/mcp-servers"
SIGN_IN_SECONDS = 600
POLL_SECONDS = 0.5

Name = Annotated[str, typer.Argument(help="The server's name.")]
Owner = Annotated[str | None, typer.Option("--entity", help="For a server in this Entity's own file.")]
Grantees = Annotated[list[str] | None, typer.Option("--grant", metavar="ID", help="Grant it to this Entity.")]

command = typer.Typer(help="List, add, import, test, sign in to and remove MCP servers.")


@command.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_(None, as_json)


@command.command("list")
def list_(entity: Owner = None, as_json: AsJson = False) -> None:
    """List the shared servers."""
    with Client() as client:
        servers = _listed(client, entity)
    if as_json:
        return print_json(servers)
    if not servers:
        return print("There are no servers. `populace servers presets` lists some to add.")
    rows = (
        (
            each["name"],
            each["transport"],
            each["url"] or " ".join([each["command"], *each["args"]]),
            _state(each),
        )
        for each in servers
    )
    print_table(["NAME", "TRANSPORT", "WHERE", "STATE"], rows)


@command.command()
def presets() -> None:
    """List the hosted servers that can be added by name."""
    print_table(["NAME", "URL", "FOR"], ((each.name, each.url, each.hint) for each in PRESETS.values()))


@command.command()
def add(
    name: Annotated[str, typer.Argument(help="A preset, or a name of your own.")],
    where: Annotated[str | None, typer.Argument(help="A URL, a command line in quotes, or a preset.")] = None,
    grant: Grantees = None,
    token: Annotated[bool, typer.Option("--token", help="Ask for a token, in place of a sign-in.")] = False,
) -> None:
    """Register a server, sign in if it needs that, and test it."""
    body = {"name": name}
    if preset := PRESETS.get((where or name).lower()):
        body["preset"] = preset.name
    elif where is None:
        raise UserError(f"Give a URL or a command after the name, or pick one of {', '.join(PRESETS)}.")
    else:
        body["url" if where.lower().startswith(("http://", "https://")) else "command"] = where
    with Client() as client:
        _check_entities(client, grant)
        if token or (preset and preset.sign_in == "token"):
            body["authorization"] = f"Bearer {_ask('Token', secret=True)}"
        client.request("POST", SERVERS, json=body)
        print(f"Registered {name}.")
        _grant(client, [name], grant)
        tested = _tested(client, name, None)
        if not tested["ok"] and "needs a sign-in" in tested["error"]:
            _sign_in(client, name, None, {})
            tested = _tested(client, name, None)
        _report(name, tested)


@command.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="Such as .mcp.json or claude_desktop_config.json.")],
    grant: Grantees = None,
) -> None:
    """Register all of the servers in another client's settings, or none."""
    try:
        data = file.read_bytes()
        body: dict[str, Any] = {"text": data.decode(json.detect_encoding(data))}
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"Can't read {file}: {error}") from None
    with Client() as client:
        _check_entities(client, grant)
        inputs = client.request("POST", f"{SERVERS}/preview", json=body)["inputs"]
        body["values"] = {each["id"]: _ask(each["description"], secret=each["secret"]) for each in inputs}
        imported = client.request("POST", f"{SERVERS}/import", json=body)
        names = [each["name"] for each in imported["servers"]]
        for line in (
            *(f"{label} is disabled, and was skipped." for label in imported["skipped"]),
            *imported["warnings"],
        ):
            print(f"warning: {one_line(line, 400)}", file=sys.stderr)
        print(f"Registered {', '.join(names) or 'nothing'}.")
        _grant(client, names, grant)


@command.command()
def test(name: Name, entity: Owner = None) -> None:
    """Connect to a server and list its tools. Exits 2 if that fails."""
    with Client() as client:
        _report(name, _tested(client, name, entity))


@command.command("sign-in")
def sign_in(
    name: Name,
    entity: Owner = None,
    client_id: Annotated[
        str | None, typer.Option(help="Of an OAuth app that you registered yourself.")
    ] = None,
) -> None:
    """Sign in to a server in the browser, in place of whoever is signed in."""
    app = (
        {"client_id": client_id, "client_secret": _ask("Client secret", secret=True) or None}
        if client_id
        else {}
    )
    with Client() as client:
        _sign_in(client, name, entity, app)


@command.command("sign-out")
def sign_out(name: Name, entity: Owner = None) -> None:
    """Forget a server's tokens."""
    with Client() as client:
        client.request("DELETE", _path(name, "/oauth"), params={"entity": entity})
    print(f"Signed out of {name}.")


@command.command()
def remove(name: Name) -> None:
    """Remove a registered server, with its grants, secrets and tokens."""
    with Client() as client:
        client.request("DELETE", _path(name))
    print(f"Removed {name}.")


def _path(name: str, rest: str = "") -> str:
    return f"{SERVERS}/{quote(name, safe='')}{rest}"


def _listed(client: Client, entity: str | None) -> Any:
    return client.request("GET", SERVERS, params={"entity": entity})["servers"]


def _state(server: dict[str, Any]) -> str:
    if server["suspended"]:
        return "suspended"
    return one_line(server["error"] or ("signed in" if server["signed_in"] else ""), 80)


def _ask(label: str, *, secret: bool) -> str:
    """From a pipe, it is the next line."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().strip()
    return str(typer.prompt(one_line(label), default="", show_default=False, hide_input=secret)).strip()


def _check_entities(client: Client, ids: list[str] | None) -> None:
    for id in ids or ():
        client.request("GET", entity_path(id, "tools"))


def _grant(client: Client, names: list[str], ids: list[str] | None) -> None:
    for id in (ids or ()) if names else ():
        held = client.request("GET", entity_path(id, "tools"))["grants"]
        client.request(
            "PUT", entity_path(id, "tools"), json={"grants": [*held, *(f"mcp:{name}" for name in names)]}
        )
        print(f"Granted to {id}.")


def _tested(client: Client, name: str, entity: str | None) -> Any:
    return client.request("POST", _path(name, "/test"), params={"entity": entity})


def _report(name: str, tested: dict[str, Any]) -> None:
    if not tested["ok"]:
        raise UserError(plain(f"{name} does not work yet. {tested['error']}"))
    print_table(
        ["TOOL", "DOES"], ((each["name"], one_line(each["description"], 80)) for each in tested["tools"])
    )


def _sign_in(client: Client, name: str, entity: str | None, app: dict[str, Any]) -> None:
    path, scope = _path(name, "/oauth"), {"entity": entity}
    before = client.request("GET", path, params=scope)["signed_in_at"]
    url = client.request("POST", path, params=scope, json=app)["url"]
    print(plain(f"Open this address within ten minutes, and agree:\n{url}"), flush=True)
    if sys.stdout.isatty():
        webbrowser.open(url)
    deadline = time.monotonic() + SIGN_IN_SECONDS
    while client.request("GET", path, params=scope)["signed_in_at"] in (before, None):
        if time.monotonic() > deadline:
            raise UserError(
                f"The sign-in was not finished. Try again with `populace servers sign-in {name}`."
            )
        time.sleep(POLL_SECONDS)
    print(f"Signed in to {name}.")


COMMANDS = {"servers": command}
