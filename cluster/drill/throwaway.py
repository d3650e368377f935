"""The drill's own fleet: its namespace, home and schema all bear one name, and all go when it ends."""

import asyncio
import os
import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster.deploy.folder import Folder
from cluster.deploy.joining import joined
from cluster.drill.clients import Clients
from cluster.drill.exercise import Exercise, Progress, Result
from cluster.drill.plan import Plan
from cluster.drill.world import World
from cluster.local_ray import local_ray
from entities.base.errors import StoreUnavailable, UserError
from entities.base.home import Home
from entities.store.connecting import connect

_NAME = re.compile(r"drill_[0-9a-f]{8}")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

Report = Callable[[str], None]


def new_name() -> str:
    return f"drill_{secrets.token_hex(4)}"


@dataclass(frozen=True, slots=True)
class Throwaway:
    name: str
    home: Home
    database_url: str | None
    on_cluster: bool

    async def drill(self, plan: Plan, report: Report, progress: Progress) -> Result:
        """SIGINT and SIGTERM cancel it."""
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, task.cancel)
        try:
            return await self._drill(plan, report, progress)
        finally:
            for number in _STOP_SIGNALS:
                loop.add_signal_handler(number, report, "The drill's fleet is being removed.")
            if self.on_cluster:  # a private Ray takes its actors with it
                await self.end_actors()

    async def end_actors(self) -> None:
        from cluster.deploy.removal import down

        await down(self.name, drain_seconds=0)

    async def erase(self) -> None:
        shutil.rmtree(self.home.root, ignore_errors=True)
        if self.database_url:
            store = connect(self.home.root, self.database_url)
            try:
                await store.write(lambda tx: tx.script(f"DROP SCHEMA IF EXISTS {self.name} CASCADE"))
            except StoreUnavailable as error:
                raise UserError(
                    f"The drill's schema may be left. Run `populace drill --remove {self.name}`. {error}"
                ) from None
            finally:
                await store.close()

    async def _drill(self, plan: Plan, report: Report, progress: Progress) -> Result:
        import ray

        from cluster.deploy.rollout import Target, deploy
        from cluster.drill.actors import Actors

        here = ray.util.get_node_ip_address() if self.on_cluster else "127.0.0.1"
        async with World(plan, here) as world:
            with tempfile.TemporaryDirectory() as folder:
                world.write_fleet(Path(folder))
                target = Target(self.home, self.database_url, self.name)
                host = "0.0.0.0" if self.on_cluster else here
                files = Folder.read([Path(folder)], Path(folder), self.home)
                fleet = await deploy(target, files, host=host, port=0, report=lambda line: None)
            report(f"The fleet {self.name} is up, on {'PostgreSQL' if self.database_url else 'SQLite'}.")
            actors = Actors(self.name)
            faults = actors.faults(with_mcp=plan.tools > 0, with_hosts=plan.shared > 0)
            async with Clients(fleet.url, fleet.token, plan.timeout) as clients:
                return await Exercise(plan, world, clients, faults, actors.census, progress).run()


@contextmanager
def throwaway(name: str, *, on_cluster: bool) -> Iterator[Throwaway]:
    """Join the cluster, or run a private Ray, for the length of the block, and then erase the fleet's data.

    Ray must not be imported yet.
    """
    if not _NAME.fullmatch(name):
        raise UserError(f"A drill's name looks like drill_0123abcd, unlike {name!r}.")
    users = Home.of(os.environ)
    url = users.database_url(os.environ)
    url = url and with_schema(url, name)
    with ExitStack() as stack:
        if on_cluster:
            fleet = Throwaway(name, Home(users.root / "drills" / name), url, on_cluster)
            stack.enter_context(joined())
            stack.callback(lambda: asyncio.run(fleet.erase()))
        else:
            # In /tmp, since Ray puts sockets there and their paths must be short.
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="drill-", dir="/tmp", ignore_cleanup_errors=True)
            )
            os.environ.setdefault("RAY_TMPDIR", folder)
            fleet = Throwaway(name, Home(Path(folder, "home")), url, on_cluster)
            stack.callback(lambda: asyncio.run(fleet.erase()))
            stack.enter_context(local_ray(Home(Path(folder, "user")), name, dashboard=False))
        yield fleet


def with_schema(url: str, schema: str) -> str:
    """The same database, whatever schema the user's own fleet is in."""
    if "://" not in url:
        raise UserError("The drill needs POPULACE_DATABASE_URL as a URL: postgresql://user@host/database")
    base, _, query = url.partition("?")
    kept = [part for part in query.split("&") if part and not part.startswith("schema=")]
    return f"{base}?{'&'.join([*kept, f'schema={schema}'])}"
