"""Runs the real actors on one in-memory store, under a seed that decides who moves next and who crashes."""

import asyncio
import random
import sqlite3
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace
from itertools import count
from unittest.mock import patch

from actors.kinds import actor_class
from entities.base.errors import StoreUnavailable
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.models.providers import Models
from entities.runtime.metering import CURRENT
from entities.services.site import Services
from entities.store import actors, inbox, residents, schema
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
        self.actor = self.task = None
        self.epochs = {}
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
            simulation.activate(self.name)  # for a host, its residents wake in the next
        while simulation.tick < self.frozen_until and not self.dead:
            await asyncio.sleep(0)
        if self.dead or fault == "crash before commit":
            self.die()
        name = meter.name if (meter := CURRENT.get()) else self.name
        with simulation.transaction() as tx:
            before = actors.find(tx, name) or {"epoch": 0}
            result = work(tx)
            taken = tx.value("SELECT epoch FROM actors WHERE name = ?", name)
        if write and taken != before["epoch"]:
            self.epochs[name] = taken
        elif write and (self.epochs.get(name) != taken or not before["awake"]):
            simulation.stale_writes.append(f"{name} wrote in epoch {self.epochs.get(name)}, which is over")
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

    def __init__(self, folder, seed, model, faults=None, environ=None, shared=False):
        self._shared, self._hosts, self._left = shared, count(), set()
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
        if name.startswith("host/"):
            self._evacuate(name)
            name = f"host/head/{next(self._hosts)}"
        process = Process(self, name)
        process.actor = actor_class(name)(name, replace(self.site, store=process))
        process.task = asyncio.create_task(process.actor.serve(), context=Context())
        self.processes.append(process)
        return process

    def _evacuate(self, host):
        if host not in self._left:
            self._left.add(host)
            with self.transaction() as tx:
                residents.evacuate(tx, host, self.now)

    async def _sweep(self, ready):
        """Return whether anyone is awake."""
        for process in self.processes:
            if process.name.startswith("host/") and self._has_ended(process):
                self._evacuate(process.name)
        live = [process for process in self.processes if not self._has_ended(process)]
        hosts = [each for each in live if each.name.startswith("host/") and each.name not in self._left]
        awake = [(each.name, each.actor) for each in live if not each.name.startswith("host/")]
        awake += [(name, each.entity) for host in hosts for name, each in host.actor.residents.items()]
        for name, actor in awake:
            if name in ready:
                await actor.nudge()
        for name in sorted(ready.keys() - {name for name, _ in awake}):
            with self.transaction() as tx:
                apart = residents.kept_apart(tx, [name], self.now)
            if self._shared and not apart:
                hosts = hosts or [self.activate("host/")]
                await hosts[0].actor.admit([name], 100)
            else:
                self.activate(name)
        return bool(awake) or any(getattr(each.actor, "residents", None) for each in live)

    async def run(self, clients):
        """Take `clients` in order, each a function of a `Tx` that returns False to be tried again later.

        Return once they are through and every actor has gone to sleep.
        """
        clients = list(clients)

        async def open_model(*_):
            return self

        (opening := patch.object(Models, "open", open_model)).start()
        try:
            for self.tick in range(MAX_TICKS):
                await asyncio.sleep(0)
                if self.tick % 8:
                    continue
                with self.transaction() as tx:
                    if clients and self.random.random() < 0.4 and clients[0](tx) is not False:
                        clients.pop(0)
                    ready = inbox.ready_actors(tx, self.now, 0)
                if not (await self._sweep(ready) or clients or ready):
                    return
            raise AssertionError(f"the fleet never came to rest: {len(clients)} clients left, ready: {ready}")
        finally:
            opening.stop()
            for process in self.processes:
                process.dead = True
                process.task.cancel()
            await asyncio.gather(*(process.task for process in self.processes), return_exceptions=True)

    def _has_ended(self, process):
        if process.task.done() and not process.dead:
            process.task.result()  # an actor that breaks by itself fails the run
        return process.task.done()


def without_epoch_check(tx, name, epoch, now, writes=0, events=0):
    """What `actors.fence` would be if it trusted the actor's name."""
    tx.run("UPDATE actors SET writes = writes + ?, seq = seq + ? WHERE name = ?", writes, events, name)
    return actors.find(tx, name)
