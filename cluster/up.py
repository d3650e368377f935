"""A whole fleet on this machine, for the length of a block."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import configs
from actors.launch import Launch
from cluster import fleet
from cluster.local_ray import local_ray, sole_owner
from entities.catalog.apply import apply
from entities.catalog.read import load_declaration, load_settings
from entities.config.declaration import Declaration
from entities.config.files import Bundle, load
from entities.config.secrets import Secrets
from entities.errors import ConfigError
from entities.home import Home
from entities.models.choice import choose, describe
from entities.models.messages import ModelError
from entities.store.database import Tx, connect

ENTITIES_SAMPLED = 200
"""Whose models are reported and fetched beforehand. Any other's is fetched at its first turn."""

_FOLDERS = (
    "SELECT DISTINCT base_dir FROM entities WHERE source = 'file' AND declaration IS NOT NULL ORDER BY 1"
)

Report = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Running:
    url: str
    dashboard_url: str | None
    entities: list[str]
    """The first few, in order of id."""


@contextmanager
def running_fleet(
    paths: Sequence[Path], host: str, port: int, *, dashboard: bool, report: Report
) -> Iterator[Running]:
    """Whatever the user can get wrong is found before Ray starts."""
    home = Home.of(os.environ)
    bundle = load(paths, Path.cwd()) if paths else None
    home.create()
    with sole_owner(home):
        port = fleet.free_port(host, port)
        namespace, folders, sample = asyncio.run(_prepare(home, bundle, host, port, report))
        launch = Launch(
            home,
            namespace,
            folders,
            str(Path.home()),
            spare_workers=os.environ.get("POPULACE_SPARE_WORKERS") != "0",
        )
        ready_models(sample, launch.secrets(), report)
        home.token(os.environ)
        home.secret_key(os.environ)
        with local_ray(home, namespace, dashboard=dashboard) as dashboard_url:
            supervisor = fleet.create_supervisor(launch)
            loop = asyncio.new_event_loop()  # one loop for both, since Ray answers on the loop that asked
            try:
                loop.run_until_complete(fleet.start(launch))
                home.write("url", url := fleet.url_of(host, port))
                yield Running(url, dashboard_url, [entity.id for entity in sample])
            finally:
                loop.run_until_complete(fleet.stop(supervisor))
                for task in asyncio.all_tasks(loop):
                    task.cancel()
                loop.run_until_complete(asyncio.sleep(0))


async def _prepare(
    home: Home, bundle: Bundle | None, host: str, port: int, report: Report
) -> tuple[str, tuple[Path, ...], list[Declaration]]:
    store = connect(home.root, home.database_url(os.environ))
    try:
        await fleet.open_store(store, home)
        if bundle is None and await store.read(is_empty):
            report(
                "This home is empty, so it gets the example Entities. `populace init` starts a folder of your own."
            )
            bundle = load([configs.folder()], Path.cwd()).moved(lambda _: Path.cwd())
        stored = await store.read(lambda tx: tx.column(_FOLDERS))
        folders = tuple(dict.fromkeys([*(bundle.folders if bundle else ()), *map(Path, stored)])) or (
            Path.cwd(),
        )
        if bundle:
            changes = await apply(store, bundle, lenient=True, secrets=home.secrets(os.environ, *folders))
            report("\n".join(changes.lines()))
        await store.write(fleet.want_bridge, host, port)
        return (await store.read(load_settings)).runtime.namespace, folders, await store.read(sample_entities)
    finally:
        await store.close()


def is_empty(tx: Tx) -> bool:
    return not (tx.one("SELECT 1 FROM entities LIMIT 1") or tx.one("SELECT 1 FROM documents LIMIT 1"))


def sample_entities(tx: Tx) -> list[Declaration]:
    ids = tx.column(
        "SELECT id FROM entities WHERE declaration IS NOT NULL ORDER BY id LIMIT ?", ENTITIES_SAMPLED
    )
    return [entity for id in ids if (entity := load_declaration(tx, id))]


def ready_models(entities: Sequence[Declaration], secrets: Secrets, report: Report) -> None:
    """Say which models were chosen. A model that can't be had fails its Entities' turns, not the fleet."""
    servers = {
        server: (label, entity.base_dir)
        for entity in entities
        for label, server in [
            ("Model", entity.inference),
            *(("Fallback", each) for each in entity.inference.fallback),
        ]
    }
    for inference, (label, base_dir) in servers.items():
        try:
            chosen = asyncio.run(choose(inference, secrets))
            report(f"{label}: {describe(chosen)}")
            if chosen.provider == "embedded":
                from entities.models.embedded.weights import fetch

                fetch(
                    secrets.expand(chosen.model or ""), base_dir=base_dir, environ=os.environ, report=report
                )
        except (ModelError, ConfigError) as error:
            report(f"warning: {error}")
