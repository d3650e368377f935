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
from entities.base.errors import ConfigError
from entities.base.home import Home
from entities.base.manifests import registry
from entities.base.messages import ModelError
from entities.base.secrets import Secrets
from entities.catalog.apply import apply
from entities.catalog.files import Bundle, load
from entities.catalog.opening import open_store
from entities.config.declaration import Declaration
from entities.models.choice import choose, describe
from entities.models.providers import PREPARE_MODEL
from entities.store.capabilities import unavailable, warnings
from entities.store.connecting import connect
from entities.store.database import Tx
from entities.store.declarations import fleet_folders, load_declaration, load_settings

ENTITIES_SAMPLED = 200
"""Whose models are reported and fetched beforehand. Any other's is fetched at its first turn."""


Report = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Running:
    url: str
    dashboard_url: str | None
    entities: list[str]
    """The first few, in order of id."""


@contextmanager
def running_fleet(
    paths: Sequence[Path],
    host: str,
    port: int,
    *,
    dashboard: bool,
    report: Report,
    before_ray: Callable[[], None],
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
        before_ray()
        report("Starting Ray.")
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
        await open_store(store, home)
        examples = bundle is None and await store.read(is_empty)
        if examples:
            report(
                "This home is empty, so it gets the example Entities. `populace init` starts a folder of your own."
            )
            bundle = load([configs.folder()], Path.cwd()).moved(lambda _: Path.cwd())
        stored = await store.read(fleet_folders)
        folders = tuple(dict.fromkeys([*(bundle.folders if bundle else ()), *stored])) or (Path.cwd(),)
        if bundle:
            secrets = home.secrets(os.environ, *folders)
            changes = await apply(store, bundle, lenient=True, secrets=secrets, skip_unknown_grants=examples)
            report("\n".join(changes.lines()))
        else:
            for warning in warnings(await store.read(unavailable)):
                report(f"warning: {warning}")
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
            if (owner := registry().providers.get(chosen.provider)) and PREPARE_MODEL.name in owner.hooks:
                PREPARE_MODEL.of(owner)(chosen, base_dir, secrets, report)
        except (ModelError, ConfigError) as error:
            report(f"warning: {error}")
