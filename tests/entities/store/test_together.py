"""Reads that wait at one time share a transaction, and on SQLite so do writes."""

import asyncio
import threading

import pytest

from entities.store.actors import Stale
from entities.store.sqlite import Sqlite


@pytest.fixture
async def store(tmp_path):
    store = Sqlite(tmp_path / "test.db")
    await store.write(lambda tx: tx.run("CREATE TABLE numbers (n INTEGER)"))
    yield store
    await store.close()


async def together(store, *works):
    """Return each one's result or error, and the number of commits."""
    entered, release, statements = threading.Event(), threading.Event(), []
    first = asyncio.ensure_future(store.write(lambda tx: (entered.set(), release.wait())))
    await asyncio.to_thread(entered.wait)

    async def outcome(work):
        try:
            return await store.write(work)
        except (Stale, ValueError) as error:
            return type(error)

    waiting = [asyncio.ensure_future(outcome(work)) for work in works]
    await asyncio.sleep(0)
    store._connection.set_trace_callback(statements.append)
    release.set()
    await first
    return await asyncio.gather(*waiting), statements.count("COMMIT") - 1


def adding(number, error=None):
    def add(tx):
        tx.run("INSERT INTO numbers VALUES (?)", number)
        if error:
            with tx.savepoint():
                raise error
        return number

    return add


async def test_one_sync_serves_all_and_one_that_fails_is_undone_alone(store):
    outcomes, commits = await together(store, adding(1), adding(2, Stale), adding(3, ValueError), adding(4))
    assert (outcomes, commits) == ([1, Stale, ValueError, 4], 1)
    assert await store.read(lambda tx: tx.column("SELECT n FROM numbers")) == [1, 4]


async def test_a_little_read_never_sees_a_write_that_is_under_way(store):
    entered, release = threading.Event(), threading.Event()

    def fail_late(tx):
        adding(1)(tx), entered.set(), release.wait()
        raise ValueError

    writing = asyncio.ensure_future(store.write(fail_late))
    await asyncio.to_thread(entered.wait)
    reading = asyncio.ensure_future(store.read_little(lambda tx: tx.column("SELECT n FROM numbers")))
    await asyncio.sleep(0)
    release.set()
    assert await reading == []
    with pytest.raises(ValueError):
        await writing


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_long_queue_is_not_taken_for_a_frozen_server(site, monkeypatch):
    probes = []
    monkeypatch.setattr("entities.store.postgres.SLOW_SECONDS", 0.6)
    monkeypatch.setattr(site.store, "_hang_up_if_silent", lambda: probes.append(1))
    await asyncio.gather(*(site.store.read(lambda tx: tx.value("SELECT pg_sleep(0.01)")) for _ in range(80)))
    assert not probes
    await site.store.read(lambda tx: tx.value("SELECT pg_sleep(0.9)"))
    assert probes


async def test_a_read_that_fails_takes_no_other_with_it(site):
    entered, release = threading.Event(), threading.Event()
    first = asyncio.ensure_future(site.store.read(lambda tx: (entered.set(), release.wait())))
    await asyncio.to_thread(entered.wait)
    queries = ["SELECT 1", "SELECT 2", "SELECT nothing_here", "SELECT 4"]
    reads = [asyncio.ensure_future(site.store.read(lambda tx, sql=sql: tx.value(sql))) for sql in queries]
    await asyncio.sleep(0)
    release.set()
    one, two, failed, four = await asyncio.gather(*reads, return_exceptions=True)
    assert (one, two, four) == (1, 2, 4) and "nothing_here" in str(failed)
    await first
