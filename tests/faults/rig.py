"""Three nodes, and the harm that can be done to them from outside."""

import asyncio
import shutil
import time
from contextlib import suppress

import httpx
import psutil
import psycopg

from cluster.drill import figures, page
from cluster.drill.clients import Clients
from cluster.drill.exercise import Census, Exercise, Fault, Hit
from cluster.drill.plan import Plan
from cluster.drill.world import SERVER, World
from entities.runtime.placement import HEAD_BRIDGE
from tests.support.ray_cluster import RAY_SETTINGS, RayCluster

PROGRESS_SECONDS = 10
SPARED_SECONDS = 10
"""After an Entity's death. Killed three times as it starts, it would rightly set its message aside."""
ZOMBIE_SECONDS = 8
"""How long a node that came back from the dead is left to do its worst."""


async def until(check, seconds=300):
    """Like `eventually`, for checks that are dear and that fail while a node is down."""
    async with asyncio.timeout(seconds):
        while True:
            with suppress(httpx.HTTPError):
                if result := await check():
                    return result
            await asyncio.sleep(0.5)


async def exercise(name, fleet, plan, world, faults, options, census=None):
    """Run the drill's traffic against `fleet`, print its figures, and fail as the drill would."""
    shown = 0

    def progress(result):
        nonlocal shown
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown = time.monotonic()
            print(figures.progress_line(result), flush=True)

    async with Clients(fleet.url, fleet.token, plan.timeout) as clients:
        report = figures.figures(await Exercise(plan, world, clients, faults, census, progress).run())
    print(*figures.lines(report), sep="\n", flush=True)
    if options.out:
        page.save(report, options.out, name)
    assert report["passed"]
    return report


def keep_logs(cluster, out):
    for node in cluster.nodes if out else ():
        for logs in node.folder.glob("ray/session_2*/logs"):
            shutil.copytree(logs, out / f"{cluster.folder.name}-node{node.number}", dirs_exist_ok=True)


class Rig(RayCluster):
    def __init__(self, folder, options):
        folder.mkdir()
        super().__init__(folder, nodes=3, env=RAY_SETTINGS)
        self.options, self.files, self.gcs = options, folder / "files", folder / "gcs"
        if {"head", "thousand"} & set(options.parts or ()):
            self.nodes[0].env = {"RAY_gcs_storage": "rocksdb", "RAY_gcs_storage_path": str(self.gcs)}
        self._ailing = False
        self.peak_connections = self.peak_actors = 0

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        keep_logs(self, self.options.out)

    async def exercise(self, name, faults, *, rate=4, **plan):
        """Each begins with Entities that have no past."""
        usual = {"entities": 12, "messages": 160, "tools": 0.4, "model_seconds": 0.5, "faults": len(faults)}
        plan = Plan(**usual | plan, rate=rate / self.options.slower, max_awake=10)
        for entity in (await self.api("GET", "/api/entities", limit=1000))["entities"] if self.http else ():
            await self.api("DELETE", f"/api/entities/{entity['id']}", purge=True)
        async with World(plan, self.hub) as world:
            world.write_fleet(self.files)
            await self.deploy(self.files, "--host", "0.0.0.0")
            report = await exercise(name, self, plan, world, faults, self.options, self._census)
        assert len(report["nodes"]) > 1, "the Entities kept to one node"
        return report

    def kills(self):
        """`kill -9` for each kind of actor that this fleet has. Every other one is an Entity."""
        spared_until = {}

        def killing(kind, hits):
            async def strike(candidates):
                running = await self._processes()
                for hit in hits(candidates):
                    if kind == "entity" and time.monotonic() < spared_until.get(hit.target, 0):
                        continue
                    with suppress(KeyError, psutil.NoSuchProcess):
                        running[hit.target][0].kill()
                        spared_until[hit.target] = time.monotonic() + SPARED_SECONDS
                        return hit

            return Fault(kind, strike)

        entity = killing("entity", lambda ids: [Hit(f"entity/{id}", id) for id in ids])
        bridge = killing("bridge", lambda ids: [Hit(HEAD_BRIDGE, ids[0])])
        supervisor = killing("supervisor", lambda ids: [Hit("supervisor")])
        mcp = killing("mcp", lambda ids: [Hit(f"mcp/{SERVER}", ids[0], needs_tool=True)])
        return [entity, bridge, entity, supervisor, entity, mcp]

    def on_a_host(self, kind, how):
        """Signal the host of an Entity that is at work."""

        async def strike(candidates):
            running, hosts = await self._processes(), await self._hosts()
            for entity in candidates if not self._ailing else ():
                with suppress(KeyError, psutil.NoSuchProcess):
                    running[hosts[f"entity/{entity}"]][0].send_signal(how)
                    return Hit(hosts[f"entity/{entity}"], entity)

        return Fault(kind, strike)

    def on_a_node(self, kind, harm, undo=None):
        """Harm a worker node on which an Entity is at work, until that Entity has woken on another."""

        async def mend(node, entity):
            async def moved():
                status = (await self.http.get(f"/api/entities/{entity}")).raise_for_status().json()
                return status.get("node_ip") != node.ip  # it may be asleep again by now

            await until(moved)
            if undo:
                await getattr(node, undo)()
                await asyncio.sleep(ZOMBIE_SECONDS)
                await node.kill()  # Ray never takes back a node that it has declared dead
            await node.start()
            self._ailing = False

        async def strike(candidates):
            running, hosts = await self._processes(), await self._hosts()
            for entity in candidates:
                name = f"entity/{entity}"
                _, node = running.get(hosts.get(name, name), (None, self.nodes[0]))
                if node.number and not self._ailing:
                    self._ailing = True
                    await getattr(node, harm)()
                    return Hit(node.ip, entity, over=asyncio.create_task(mend(node, entity)))

        return Fault(kind, strike)

    def head_restart(self):
        async def strike(candidates):
            await self.nodes[0].kill()
            return Hit("head", candidates[0], over=asyncio.create_task(self.nodes[0].start()))

        return Fault("head", strike)

    def postgres_restart(self):
        async def strike(candidates):
            await asyncio.to_thread(self.postgres.control, "stop")  # at once, so it must replay its log
            started = asyncio.create_task(asyncio.to_thread(self.postgres.control, "start"))
            return Hit("PostgreSQL", candidates[0], over=started)

        return Fault("postgres", strike)

    async def _processes(self):
        """The live actors, each with its node. Only a process in one of the rig's namespaces is given."""
        with suppress(httpx.HTTPError, TimeoutError):
            actors = await asyncio.wait_for(self.actors(), 10)
            ours = {process.pid: (process, node) for node in self.nodes for process in node.processes()}
            return {name: ours[actor["pid"]] for name, actor in actors.items() if actor["pid"] in ours}
        return {}

    async def _query(self, sql):
        with suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(self.database_url) as database:
                return await (await database.execute(sql)).fetchall()
        return []

    async def _hosts(self):
        return dict(await self._query("SELECT name, host FROM actors WHERE host IS NOT NULL"))

    async def _census(self):
        running, memory = await self._processes(), 0
        for process, _ in running.values():
            with suppress(psutil.Error):
                memory += process.memory_full_info().uss
        nodes = [node.ip for name, (_, node) in running.items() if name.startswith("entity/")]
        nodes += [running[host][1].ip for host in (await self._hosts()).values() if host in running]
        connections = await self._query("SELECT 1 FROM pg_stat_activity WHERE application_name = 'populace'")
        self.peak_connections = max(self.peak_connections, len(connections))
        self.peak_actors = max(self.peak_actors, len(running))
        return Census(len(nodes), memory, frozenset(nodes)) if running else None
