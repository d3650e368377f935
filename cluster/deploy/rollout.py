"""Starts or updates a fleet on the cluster that this process has joined.

Whatever can be refused is refused before a running fleet is touched, and each later step can be repeated.
"""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from actors import release
from actors.launch import Launch
from actors.nodes import read_nodes
from cluster import fleet
from cluster.deploy import checks, database, keeper, removal
from cluster.deploy.folder import Folder
from cluster.deploy.listening import Listening
from cluster.deploy.rehearsal import Rehearsal, rehearse
from cluster.local_ray import sole_owner
from entities.base.errors import ConfigError, Conflict, StoreUnavailable, UserError
from entities.base.home import Home
from entities.catalog.apply import apply
from entities.catalog.opening import open_store
from entities.catalog.problems import listed
from entities.runtime.placement import HEAD_BRIDGE, Node, Plan
from entities.store.connecting import connect
from entities.store.database import Database, Tx

_KEPT_AS = {"POPULACE_SECRET_KEY": "secret_key", "POPULACE_TOKEN": "token"}

Report = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Target:
    home: Home
    database_url: str | None = None
    """Default: the one that the home keeps, else the nodes' own, else SQLite."""
    namespace: str | None = None
    """Default: `runtime.namespace`."""
    outlives_caller: bool = False
    """The fleet goes on after this process has ended, and so gets a keeper."""


@dataclass(frozen=True, slots=True)
class Deployed:
    namespace: str
    bridges: list[str]
    """Their addresses, the head's first. A dry run has none."""
    token: str = ""

    @property
    def url(self) -> str:
        return self.bridges[0]


async def deploy(
    target: Target,
    files: Folder | Sequence[Path],
    *,
    host: str | None = None,
    port: int | None = None,
    prune: bool = False,
    dry_run: bool = False,
    report: Report = print,
) -> Deployed:
    """Return once every bridge answers.

    Host and port default to the last deployment's. Port 0 keeps a running fleet's port, or takes any free one.
    """
    home = target.home
    folder = files if isinstance(files, Folder) else Folder.read(files, Path.cwd(), home)
    try:
        home.create()
    except OSError as error:
        raise UserError(f"Can't make the home {home.root}: {error.strerror}. Set POPULACE_HOME.") from None
    if (home.root / "up.lock").exists():
        with sole_owner(home):
            pass  # `populace up` is not running from this home
    nodes = [node for node in await asyncio.to_thread(read_nodes) if node.head or not node.draining]
    here = next((node for node in nodes if node.id == ray.get_runtime_context().get_node_id()), nodes[0])
    own = await _own_settings(target, here)
    url = own.get("database_url") or home.database_url(os.environ)
    if not url and len(nodes) > 1:
        raise ConfigError(
            f"This cluster has {len(nodes)} nodes, and SQLite is safe on only one. Set POPULACE_DATABASE_URL "
            "to a PostgreSQL database on every node."
        )
    store = connect(home.root, url)
    try:
        with database.refusals_explained(url):
            rollout = _Rollout(target, folder, store, url, own, nodes, report)
            rehearsal = await rehearse(store, home, folder.bundle, prune=prune)
            namespace = target.namespace or rehearsal.runtime.namespace
            await rollout.check(rehearsal, namespace, dry_run=dry_run)
            listening = await rollout.listening(host, port)
            if dry_run:
                await rollout.foretell(rehearsal, prune=prune)
                return Deployed(namespace, [])
            return await rollout.run(rehearsal, namespace, listening, prune=prune)
    except StoreUnavailable as error:
        raise UserError(f"The store can't be used. {error}") from None
    finally:
        await store.close()


async def _own_settings(target: Target, here: Node) -> dict[str, str]:
    """What only this job was told, by the name of the file in the home through which actors will learn it."""
    job_only = await checks.job_only(target.home, here)
    own = {file: os.environ[name] for name, file in _KEPT_AS.items() if job_only.get(name) is False}
    if "secret_key" in own and target.home.read("secret_key") not in (None, own["secret_key"]):
        raise ConfigError(
            f"POPULACE_SECRET_KEY differs from {target.home.root / 'secret_key'}, which the store's secrets "
            "are encrypted with. Unset it."
        )
    if target.database_url or "POPULACE_DATABASE_URL" in job_only:
        own["database_url"] = target.database_url or os.environ["POPULACE_DATABASE_URL"]
    return own


@dataclass(slots=True)
class _Rollout:
    target: Target
    folder: Folder
    store: Database
    url: str | None
    own: dict[str, str]
    nodes: list[Node]
    report: Report
    running: bool = False
    outdated: tuple[str, ...] = ()
    """The namespaces whose actors have to go first."""

    async def check(self, rehearsal: Rehearsal, namespace: str, *, dry_run: bool) -> None:
        home = self.target.home
        await self._find_running(rehearsal, namespace)
        if self.url and not await asyncio.to_thread(database.is_pooled, self.url):
            await self.store.read(database.check_connections, self.nodes, rehearsal.runtime.max_awake)
        if not dry_run and await self.store.read(checks.fleet_id) is None:
            await open_store(self.store, home)  # gives an empty store the id by which the nodes know it
        kept = {name: self.own.get(file) or home.read(file) for name, file in _KEPT_AS.items()}
        await checks.check_nodes(
            self.nodes,
            home,
            same={name: (os.environ.get(name) or value, value) for name, value in kept.items()},
            variables=rehearsal.variables,
            own_url=self.own.get("database_url") or home.read("database_url"),
            postgres=bool(self.url),
            fleet=await self.store.read(checks.fleet_id),
        )
        plan = Plan(self.nodes, rehearsal.runtime.max_awake)
        self.report(f"Checked {', '.join(map(str, self.nodes))}: populace {release.installed()}.")
        for warning in rehearsal.unplaceable(plan):
            self.report(f"warning: {warning}")
        if dry_run and self.outdated:
            self.report("The running actors would be drained and replaced.")

    async def listening(self, host: str | None, port: int | None) -> Listening:
        home = self.target.home
        if port == 0:
            port = (await self._running_bridge()).get("port", 0)
        last, wanted = Listening.last(home), Listening.wanted(home, host, port)
        if last and last != wanted:
            self.report(f"~ bridge: from {last} to {wanted}")
        return wanted

    async def foretell(self, rehearsal: Rehearsal, *, prune: bool) -> None:
        home = self.target.home
        self._name_files(f"to copy to {home.deployed}", await asyncio.to_thread(self.folder.differing, home))
        self._name_files("to remove", self.folder.dropped(home) if prune else [])
        self.report("\n".join(rehearsal.changes.lines()))

    async def run(
        self, rehearsal: Rehearsal, namespace: str, listening: Listening, *, prune: bool
    ) -> Deployed:
        home, every_node = self.target.home, rehearsal.runtime.bridges == "every_node"
        old, host, port = await self._running_bridge(), listening.host, listening.port
        if port != old.get("port"):
            port = await checks.free_port(Plan(self.nodes).bridges(every_node), host, port)
        for outdated in self.outdated:
            self.report(f"Draining the actors in the namespace {outdated}, to replace them.")
            await removal.down(outdated)
        self._name_files(f"copied to {home.deployed}", await asyncio.to_thread(self.folder.copy, home))
        for file, value in self.own.items():
            home.write(file, value)
        await open_store(self.store, home)
        self.report(
            "\n".join((await apply(self.store, self.folder.bundle, lenient=True, prune=prune)).lines())
        )
        if prune:
            self._name_files("removed", self.folder.dropped(home))
            self.folder.prune(home)
        home.secret_key(os.environ)
        token = home.token(os.environ)
        home.write("namespace", namespace)
        Listening(host, port).keep(home)
        if not self.running or old != {"host": host, "port": port}:
            await self.store.write(fleet.want_bridge, host, port)
            await removal.end_bridges(namespace)
        checked = frozenset(node.id for node in self.nodes)
        launch = Launch(
            home,
            namespace,
            spare_workers=not self.target.outlives_caller,
            release=release.installed(),
            migrations=release.migrations(),
            checked=checked,
        )
        if (
            self.target.outlives_caller
            and not self.running
            and not await asyncio.to_thread(keeper.start, launch)
        ):
            self.report("warning: the keeper did not start, so Entities will wake without spare workers.")
        serving = await fleet.start(launch, every_node=every_node)
        bridges = [fleet.url_of(node.ip if host in ("0.0.0.0", "::") else host, port) for node in serving]
        home.write("url", bridges[0])
        return Deployed(namespace, bridges, token)

    def _name_files(self, fate: str, names: Sequence[str]) -> None:
        if names:
            self.report(f"Files {fate}: {listed(names)}.")

    async def _running_bridge(self) -> dict[str, Any]:
        return await self.store.read(_bridge_settings) if self.running or self.outdated else {}

    async def _find_running(self, rehearsal: Rehearsal, namespace: str) -> None:
        home = self.target.home
        before = home.read("namespace")
        for name in {namespace, before or namespace}:
            if (found := await removal.identity(name)) is None:
                continue
            if found.get("home") != str(home.root) and (found or name != before):
                if name == namespace:
                    raise Conflict(
                        f"Another fleet runs in the namespace {name}, from {found.get('home', 'another home')}. "
                        "Give this one its own `runtime.namespace` in default.yaml."
                    )
            elif (
                name == namespace
                and found.get("release") == release.installed()
                and not rehearsal.migrations
                and all(home.read(file) == value for file, value in self.own.items())
            ):
                self.running = True
            else:
                self.outdated += (name,)


def _bridge_settings(tx: Tx) -> dict[str, Any]:
    return dict(json.loads(tx.value("SELECT settings FROM surfaces WHERE name = ?", HEAD_BRIDGE) or "{}"))
