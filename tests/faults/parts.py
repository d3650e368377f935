"""The parts that send the drill's traffic while something breaks."""

import asyncio
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psycopg

from cluster.drill.exercise import Fault, Hit
from cluster.drill.plan import Plan
from cluster.drill.world import World
from tests.faults.rig import exercise, until
from tests.support.ray_fleet import RayFleet

FULL_SECONDS = 15


async def job(rig):
    """`populace drill` as a Ray job, beside a fleet that it must not touch."""
    rig.files.mkdir(exist_ok=True)
    (rig.files / "default.yaml").write_text("runtime: {max_awake: 10}")
    await rig.deploy(rig.files, "--host", "0.0.0.0")
    await rig.declare()
    await rig.send()
    before = {name: actor["pid"] for name, actor in (await rig.actors()).items()}
    rate = 4 / rig.options.slower
    ran = await rig.submit(
        *(
            "populace",
            "drill",
            "--entities",
            8,
            "--messages",
            160,
            "--rate",
            rate,
            "--faults",
            6,
            "--max-awake",
            5,
        )
    )
    print(*(line for line in ran.stdout.splitlines() if " sent, " not in line), sep="\n")
    assert ran.returncode == 0 and "The drill passed." in ran.stdout
    assert {name: actor["pid"] for name, actor in (await rig.actors()).items()} == before
    assert not [
        actor for actor in await rig.list("actors", "state=ALIVE") if "drill" in actor["ray_namespace"]
    ]
    assert sorted(path.suffix for path in (rig.home / "drills").iterdir()) == [".html", ".json"]
    with psycopg.connect(rig.database_url) as database:
        assert not database.execute("SELECT 1 FROM pg_namespace WHERE nspname LIKE 'drill%'").fetchall()


async def kills(rig):
    """kill -9 of Entities, the bridge, the supervisor and an MCP actor."""
    await rig.exercise("kills", rig.kills())


async def node(rig):
    """A node loses power."""
    await rig.exercise("node", [rig.on_a_node("node", "kill")])


async def freeze(rig):
    """A node is frozen until its Entities have woken elsewhere, and then resumed."""
    await rig.exercise("freeze", [rig.on_a_node("freeze", "freeze", "resume")])


async def partition(rig):
    """A node is cut off until its Entities have woken elsewhere, and then let back in."""
    await rig.exercise("partition", [rig.on_a_node("partition", "partition", "heal")])


async def postgres(rig):
    """PostgreSQL crashes and restarts, twice."""
    await rig.exercise("postgres", [rig.postgres_restart()] * 2)


async def mixed(rig):
    """1,000 messages under 50 faults: 44 kills, 2 lost nodes, a freeze, a partition, 2 PostgreSQL restarts."""
    faults = (rig.kills() * 8)[:44]
    lasting = [
        *(rig.on_a_node("node", "kill"), rig.postgres_restart(), rig.on_a_node("freeze", "freeze", "resume")),
        *(
            rig.on_a_node("node", "kill"),
            rig.postgres_restart(),
            rig.on_a_node("partition", "partition", "heal"),
        ),
    ]
    for position, fault in zip((4, 12, 16, 30, 38, 42), lasting, strict=True):
        faults.insert(position, fault)
    await rig.exercise("mixed", faults, entities=20, messages=1000, rate=4.5, model_seconds=0.2)


async def crowd(rig):
    """20,000 messages to 5,000 shared Entities and 6 others, while hosts and nodes are killed and frozen."""
    _, bridge, _, supervisor, *_ = rig.kills()
    killed, frozen = rig.on_a_host("host", signal.SIGKILL), rig.on_a_host("frozen host", signal.SIGSTOP)
    faults = [
        *(killed, killed, frozen, supervisor, killed, rig.on_a_node("node", "kill")),
        *(killed, bridge, frozen, killed, rig.on_a_node("freeze", "freeze", "resume"), killed),
    ]
    sizes = {"entities": 5006, "shared": 5000, "messages": 20_000, "skew": 0, "tools": 0.1}
    report = await rig.exercise("crowd", faults, rate=30, model_seconds=0.2, **sizes)
    print(f"PostgreSQL had at most {rig.peak_connections} connections, for at most {rig.peak_actors} actors.")
    assert report["peak_awake"] > 2500 and rig.peak_connections < 4 * rig.peak_actors


async def thousand(rig):
    """1,000 faults of every kind but a blackout, on 12 Entities with actors and 100 in hosts."""
    entity, bridge, _, supervisor, _, mcp = rig.kills()
    host, count = rig.on_a_host("host", signal.SIGKILL), rig.options.faults
    kills = [
        each for other in (mcp, host, bridge, entity, host, supervisor) for each in (entity, entity, other)
    ]
    faults = (kills * count)[:count]
    lasting = [
        *(rig.on_a_node("node", "kill"), rig.postgres_restart(), rig.on_a_node("freeze", "freeze", "resume")),
        *(rig.on_a_host("frozen host", signal.SIGSTOP), rig.on_a_node("partition", "partition", "heal")),
    ]
    for position, fault in zip(range(20, count - 40, 40), cycle(lasting)):
        faults[position] = fault
    with full_database_disk(rig) as disk_fault:
        faults[-25], faults[-1] = disk_fault, rig.head_restart()
        sizes = {"entities": 112, "shared": 100, "messages": 3 * count}
        await rig.exercise("thousand", faults, rate=2, model_seconds=0.2, **sizes)


async def head(rig):
    """The head loses power and starts again from its stored state. Nothing is deployed again."""
    await rig.exercise("head", [rig.head_restart()])


async def blackout(rig):
    """Every node loses power and Ray forgets everything. The fleet is deployed on a new cluster."""

    async def rebuild():
        shutil.rmtree(rig.gcs, ignore_errors=True)
        await rig.nodes[0].start()
        await asyncio.gather(*(node.start() for node in rig.nodes[1:]))
        await rig.deploy(rig.files, "--host", "0.0.0.0")

    async def strike(candidates):
        await asyncio.gather(*(node.kill() for node in rig.nodes))
        return Hit("every node", candidates[0], over=asyncio.create_task(rebuild()))

    await rig.exercise("blackout", [Fault("blackout", strike)])


async def disk(rig):
    """The disk that holds PostgreSQL's inbox and events is full for a while."""
    with full_database_disk(rig) as fault:
        await rig.exercise("disk", [fault])


@contextmanager
def full_database_disk(rig):
    def execute(sql):
        with psycopg.connect(rig.database_url, autocommit=True) as database:
            database.execute(sql)

    def move_to(tablespace):
        for table in ("inbox", "events"):
            execute(f"ALTER TABLE {table} SET TABLESPACE {tablespace}")

    async def refused():
        return "No space left on device" in Path(rig.postgres.folder, "log").read_text()

    async def strike(candidates):
        move_to("small")
        return await fill(small, refused, candidates[0])

    with small_disk(rig.folder / "small") as small:
        shutil.chown(small, "postgres")
        execute(f"CREATE TABLESPACE small LOCATION '{small}'")
        try:
            yield Fault("disk", strike)
        finally:
            move_to("pg_default")
            execute("DROP TABLESPACE small")


async def sqlite(folder, options):
    """Under `populace up`, the disk that holds the home and its SQLite store is full for a while."""

    async def refused():
        """A message too large for the log's spare room is turned away, and not accepted."""
        sent = await fleet.http.post("/api/entities/sleeper0/messages", json={"text": "x" * 6_000_000})
        return sent.status_code == 503

    plan = Plan(entities=4, messages=160, rate=4 / options.slower, faults=1)
    with small_disk(folder / "home") as small:
        async with World(plan) as world, RayFleet(folder) as fleet:
            world.write_fleet(folder / "drill")
            applied = await fleet.run("populace", "apply", folder / "drill")
            assert applied.returncode == 0, applied.stderr
            fault = Fault("disk", lambda candidates: fill(small, refused, candidates[0]))
            await exercise("sqlite", fleet, plan, world, [fault], options)


@contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


async def fill(disk, refused, entity):
    """Recovery counts from when there is room again."""
    with suppress(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
        for _ in range(20_000):
            ballast.write(bytes(4096))
    try:
        await until(refused, 60)
        await asyncio.sleep(FULL_SECONDS)
    finally:
        (disk / "ballast").unlink()
    return Hit("the disk", entity)
