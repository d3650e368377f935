"""What is checked before a fleet starts: that every node sees what the deploying one does."""

import asyncio
import json
import os
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from actors import release
from actors.launch import Launch
from actors.nodes import pinned_to
from cluster import fleet
from entities.base.errors import ConfigError, StoreUnavailable, UserError
from entities.base.home import Home
from entities.runtime.placement import Node
from entities.store.connecting import connect
from entities.store.database import Tx

ANSWER_SECONDS = 120.0
SAME_EVERYWHERE = ("POPULACE_SECRET_KEY", "POPULACE_TOKEN")
SETTINGS = ("POPULACE_DATABASE_URL", *SAME_EVERYWHERE)
_HAS_FLEET = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'fleet'",
    "postgres": "SELECT to_regclass('fleet')",
}


def fleet_id(tx: Tx) -> str | None:
    return str(tx.value("SELECT id FROM fleet")) if tx.value(_HAS_FLEET[tx.dialect]) else None


class Note:
    """A file in the home that tells the nodes what to expect. Ray would store and show an argument."""

    def __init__(self, home: Home, **content: Any) -> None:
        self._home, self._content, self._name = home, content, f".check-{uuid.uuid4().hex}"

    def __enter__(self) -> str:
        self._home.write(self._name, json.dumps(self._content))
        return str(self._home.root / self._name)

    def __exit__(self, *_: object) -> None:
        (self._home.root / self._name).unlink()


async def job_only(home: Home, node: Node) -> dict[str, bool]:
    """The settings that this process has and its node's workers don't, and whether they have another value."""
    with Note(home, **{name: os.environ[name] for name in SETTINGS if os.environ.get(name)}) as note:
        return dict(await _ask(node, "compare_environment", note))


async def free_port(nodes: Sequence[Node], host: str, port: int) -> int:
    """The port if all these nodes can listen on it. For 0, one that is free on the first."""
    for node in nodes:
        if isinstance(answer := await _ask(node, "listen", host, str(port)), str):
            raise ConfigError(f"{node}: {answer}")
        port = answer
    return port


async def check_nodes(nodes: Sequence[Node], home: Home, **expected: Any) -> None:
    """Raise one error that names each node that differs, and how. `expected` is what `inspect` reads."""

    async def problems(node: Node) -> list[str]:
        try:
            return [f"{node}: {problem}" for problem in await _ask(node, "inspect", note, ours)]
        except UserError as error:
            return [str(error)]

    ours = release.installed()
    with Note(home, **expected) as note:
        found = [line for lines in await asyncio.gather(*map(problems, nodes)) for line in lines]
    if found:
        raise ConfigError("\n  ".join(["Nothing was deployed, because of these nodes:", *found]))


async def _ask(node: Node, function: str, *arguments: str) -> Any:
    def call(module: str, function: str, *arguments: str) -> Any:
        """Ray sends this by value, so it also runs on a node that lacks populace."""
        from importlib import import_module

        return getattr(import_module(module), function)(*arguments)

    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(call)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await task.options(scheduling_strategy=pinned_to(node)).remote(
                __name__, function, *arguments
            )
    except RayTaskError as error:
        raise UserError(f"{node}: it can't run populace {release.installed()}: {error.cause!r}") from None
    except (RayError, TimeoutError) as error:
        raise UserError(f"{node}: it does not answer ({type(error).__name__})") from None


def compare_environment(note: str) -> dict[str, bool]:
    """Runs on a node."""
    given = json.loads(Path(note).read_text("utf-8"))
    return {name: bool(os.environ.get(name)) for name in given if os.environ.get(name) != given[name]}


def listen(host: str, port: str) -> int | str:
    """Runs on a node."""
    try:
        return fleet.free_port(host, int(port))
    except UserError as error:
        return str(error)


def inspect(note: str, wanted_release: str) -> list[str]:
    """Runs on a node, and says what is wrong with it."""
    if (installed := release.installed()) != wanted_release:
        return [f"it has populace {installed}, and this is {wanted_release}. Install the same on every node."]
    home = Home(Path(note).parent)
    try:
        expected = json.loads(Path(note).read_text("utf-8"))
        tempfile.NamedTemporaryFile(dir=home.root, prefix=".check-").close()
    except FileNotFoundError:
        return [f"it does not share the home {home.root}. Mount the same volume there on every node."]
    except OSError as error:
        return [f"it can't use the home {home.root}: {error.strerror}. Run Ray as one user on every node."]
    problems = [
        f"its {name} differs from the deploying node's. Set the same on every node, or on none."
        for name, (value, kept) in expected["same"].items()
        if (os.environ.get(name) or kept) != value
    ]
    problems += _unset(Launch(home, ""), expected["variables"])
    url = expected["own_url"] or os.environ.get("POPULACE_DATABASE_URL")
    if bool(url) != expected["postgres"]:
        return [*problems, f"its POPULACE_DATABASE_URL is {'set' if url else 'not set'}, unlike this node's."]
    return problems + (_other_store(home, url, expected["fleet"]) if url else [])


def _unset(launch: Launch, variables: Mapping[str, str]) -> list[str]:
    secrets = launch.secrets()
    return [
        f"{name} is not set, and {place} needs it. Set it in the node's environment, in "
        f"$POPULACE_SECRETS_DIR or in {launch.home.root / '.env'}."
        for name, place in variables.items()
        if secrets.find(name) is None
    ]


def _other_store(home: Home, url: str, id: str | None) -> list[str]:
    try:
        store = connect(home.root, url)
        try:
            with store.transaction(write=False) as tx:
                same = fleet_id(tx) == id
        finally:
            store.disconnect()
    except (StoreUnavailable, ConfigError) as error:
        return [f"it can't open the store. {' '.join(str(error).split())}"]
    return [] if same else ["its POPULACE_DATABASE_URL leads to another store than this node's."]
