"""Runs the real actors on one in-memory store, under a seed that decides who moves next and who crashes."""

import asyncio
import random
import sqlite3
from contextlib import contextmanager
from dataclasses import replace

from actors.kinds import actor_class
from entities.base.errors import StoreUnavailable
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.services.site import Services
from entities.store import actors, inbox, schema
from entities.store.database import Database
from entities.store.sqlite import SqliteTx, _as_mapping

FAULTS = ("crash before commit", "crash after commit", "answer lost", "rival")
MAX_TICKS = 200_000


class Killed(BaseException):
    """The process is gone, so none of its code may go on."""


class Process(Database):
    """One activation's connection, through which every fault reaches it."""

    def __init__(self, simulation, name):
        self.simulation, self.name = simulation, name
        self.epoch = self.actor = self.task = None
        self.dead = False
        self.frozen_until = 0

    def transaction(self, *, write):
        return self.simulation.transaction()

    def disconnect(self):
        pass

    async def _submit(self, write, work):
        simulation = self.simulation
        await simulation.dawdle()
        fault = simulation.next_fault() if write and not self.dead else None
        if fault == "rival":
            self.frozen_until = simulation.tick + simulation.random.randrange(5, 200)
            simulation.activate(self.name)
        while simulation.tick < self.frozen_until and not self.dead:
            await asyncio.sleep(0)
        if self.dead or fault == "crash before commit":
            self.die()
        with simulation.transaction() as tx:
            current = tx.value("SELECT epoch FROM actors WHERE name = ?", self.name)
            result = work(tx)
            taken = tx.value("SELECT epoch FROM actors WHERE name = ?", self.name)
        if write and taken != current:
            self.epoch = taken
        elif write and self.epoch != current:
            simulation.stale_writes.append(f"{self.name} wrote in epoch {self.epoch}, after {current} began")
        if fault == "crash after commit":
            self.die()
        if fault == "answer lost":
            raise StoreUnavailable("the connection broke after the commit")
        await simulation.dawdle()
        return result

    def die(self):
        if not self.dead:
            self.dead = True
            self.task.cancel()
        raise Killed


class Simulation:
    """`model(request)` is async and returns a `Reply`. `faults` maps the number of a write to what befalls it."""

    def __init__(self, folder, seed, model, faults=None, environ=None):
        self.random, self.faults = random.Random(seed), faults or {}
        self.now, self.tick, self.writes = 1_800_000_000.0, 0, 0
        self.stale_writes, self.processes = [], []
        self._model = model
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.row_factory = _as_mapping
        self._connection.execute("PRAGMA foreign_keys = ON")
        home, environ = Home(folder), environ or {}
        self.site = Services(home, None, Secrets(environ), self, environ, lambda: self.now)
        with self.transaction() as tx:
            schema.prepare(tx, home)

    @contextmanager
    def transaction(self):
        """For clients and checkers, whom no fault reaches."""
        self._connection.execute("BEGIN")
        with self._connection:
            yield SqliteTx(self._connection)

    def next_fault(self):
        self.writes += 1
        return self.faults.get(self.writes)

    async def dawdle(self):
        for _ in range(self.random.randrange(3)):
            await asyncio.sleep(0)

    def nudge(self, name, *, asleep=True):
        """Every nudge is lost. The sweep in `run` stands for the supervisor's."""

    async def complete(self, request, sink):
        await self.dawdle()
        return await self._model(request)

    def activate(self, name):
        process = Process(self, name)
        process.actor = actor_class(name)(name, replace(self.site, store=process))

        async def open_model(*_):
            return self

        process.actor.models.open = open_model
        process.task = asyncio.ensure_future(process.actor.serve())
        self.processes.append(process)

    async def run(self, clients):
        """Take `clients` in order, each a function of a `Tx` that returns False to be tried again later.

        Return once they are through and every actor has gone to sleep.
        """
        clients = list(clients)
        try:
            for self.tick in range(MAX_TICKS):
                await asyncio.sleep(0)
                if self.tick % 8:
                    continue
                with self.transaction() as tx:
                    if clients and self.random.random() < 0.4 and clients[0](tx) is not False:
                        clients.pop(0)
                    ready = inbox.ready_actors(tx, self.now, 0)
                live = [process for process in self.processes if not self._has_ended(process)]
                for process in live:
                    if process.name in ready:
                        await process.actor.nudge()
                for name in sorted(ready.keys() - {process.name for process in live}):
                    self.activate(name)
                if not (clients or ready or live):
                    return
            raise AssertionError(f"the fleet never came to rest: {len(clients)} clients left, ready: {ready}")
        finally:
            for process in self.processes:
                process.dead = True
                process.task.cancel()
            await asyncio.gather(*(process.task for process in self.processes), return_exceptions=True)

    def _has_ended(self, process):
        if process.task.done() and not process.dead:
            process.task.result()  # an actor that breaks by itself fails the run
        return process.task.done()


def without_epoch_check(tx, name, epoch, now):
    """What `actors.fence` would be if it trusted the actor's name."""
    row = actors.find(tx, name)
    return row["writes"], row["seq"]
