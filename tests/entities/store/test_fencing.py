"""Real writers in processes of their own, racing and freezing."""

import asyncio
import signal
import subprocess
import sys

import pytest

from entities.base.events import Said
from entities.base.origin import Origin
from entities.catalog import entities
from entities.services.writer import FencedWriter
from entities.store import inbox
from entities.store.postgres import Postgres
from entities.store.sqlite import Sqlite
from populace.testing import eventually
from tests.support.postgres import PostgresServer

WRITER = """
import asyncio, pathlib, signal, sys
from entities.base.events import Said
from entities.services.writer import FencedWriter
from entities.services.site import Services
from entities.store import actors, inbox
from entities.store.connecting import connect

async def main(home, url, freeze):
    site = Services(None, connect(pathlib.Path(home), url), None, None, {})
    (item,) = await site.store.read(inbox.ready, "entity/ada", 1e12, 1)
    journal = FencedWriter(site, "entity/ada")
    await journal.open()

    def write(page):
        page.append(item, Said(text=str(journal.epoch)))
        if freeze:
            print("freezing", flush=True)
            signal.raise_signal(signal.SIGSTOP)  # after os.kill, this thread may run on and commit

    try:
        for _ in range(100_000):
            await journal.write(write)
    except actors.Stale:
        print("stale")

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def item(site):
    def prepare(tx):
        entities.put(tx, "ada", {"name": "Ada"}, base_dir=".", role="operator")
        inbox.enqueue(tx, "entity/ada", "m", "message", {"text": "hi"}, Origin("p", "guest"), now=1)
        return inbox.ready(tx, "entity/ada", 2, 1)[0]

    return await site.store.write(prepare)


@pytest.fixture
def writer(site, database_url):
    started = []

    def start(freeze=""):
        command = [sys.executable, "-c", WRITER, site.home.root, database_url or "", freeze]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


async def epochs(site):
    bodies = await site.store.read(lambda tx: tx.column("SELECT body FROM events ORDER BY seq"))
    return [int(body.rpartition('"text":"')[2].partition('"')[0]) for body in bodies]


@pytest.mark.on_both_stores
async def test_no_write_of_a_racing_writer_lands_after_its_successors(site, item, writer):
    racers = []
    for epoch in range(1, 5):
        racers.append(writer())

        async def has_written(epoch=epoch):
            return (await epochs(site)).count(epoch) > 20

        await eventually(has_written)
    await FencedWriter(site, "entity/ada").open()
    assert [await asyncio.to_thread(racer.stdout.read) for racer in racers] == ["stale\n"] * 4
    assert (written := await epochs(site)) == sorted(written)


@pytest.mark.on_both_stores
async def test_a_writer_frozen_in_mid_transaction_does_not_block_its_successor(
    site, item, writer, database_url
):
    frozen = writer("freeze")
    await asyncio.to_thread(frozen.stdout.readline)
    store = (
        Postgres(database_url)
        if database_url
        else Sqlite(site.home.root / "populace.db", frozen_after_seconds=1)
    )
    successor = FencedWriter(type(site)(site.home, store, None, None, {}), "entity/ada")
    await successor.open()
    await successor.append(item, Said(text="2"))
    frozen.send_signal(signal.SIGCONT)
    assert await asyncio.to_thread(frozen.stdout.read) == ("stale\n" if database_url else "")
    assert await epochs(site) == [2]
    await store.close()


class TestRestart:
    @pytest.fixture
    def server(self):
        server = PostgresServer()
        yield server
        server.remove()

    @pytest.fixture
    def database_url(self, server):
        return server.new_database()

    async def test_a_writer_outlasts_a_restart_of_postgres(self, site, item, server):
        writer = FencedWriter(site, "entity/ada")
        await writer.open()
        restart = asyncio.ensure_future(asyncio.to_thread(server.control, "restart"))
        count = 0
        while not restart.done():
            await writer.append(item, Said(text=str(count := count + 1)))
        assert await epochs(site) == list(range(1, count + 1))
