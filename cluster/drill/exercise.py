"""One run of traffic and faults against a fleet that is up. It knows the fleet only by its bridge."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from cluster.drill.clients import Clients, Record, SeenEvent
from cluster.drill.plan import Message, Plan, entity_id, schedule, sleeper_id
from cluster.drill.verdict import Findings, is_answered, judge
from cluster.drill.world import SERVER, World
from entities.base.errors import UserError

START_SECONDS = 300.0
SAMPLE_SECONDS = 2.0
FAULT_SPACING_SECONDS = 1.0
"""The least, on average. Traffic may end before the faults do."""
FIND_TARGET_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Hit:
    """What a fault struck, and so which message shows that the fleet has recovered."""

    target: str
    entity: str | None = None
    """The Entity to ask. None is one that must first be woken."""
    needs_tool: bool = False
    over: Awaitable[object] | None = None
    """For a fault that lasts. The verdict waits for its end."""


@dataclass(frozen=True, slots=True)
class Fault:
    kind: str
    strike: Callable[[Sequence[str]], Awaitable[Hit | None]]
    """Is given Entities to choose from, those at work first. Returns once the harm is done, or None if it
    found nothing to strike."""


@dataclass(slots=True)
class Strike:
    kind: str
    at: float
    target: str | None = None
    recovery_seconds: float | None = None


class Census(NamedTuple):
    awake: int
    memory_bytes: int
    nodes: frozenset[str]
    """Those on which Entities are awake."""


@dataclass(slots=True)
class Result:
    plan: Plan
    records: list[Record]
    strikes: list[Strike] = field(default_factory=list)
    samples: list[tuple[float, Census]] = field(default_factory=list)
    transcripts: dict[str, list[SeenEvent]] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    effects: int = 0
    """How often the tool ran."""
    effects_interrupted: int = 0
    """Calls that the model was told had failed, or had an unknown outcome."""


Progress = Callable[[Result], None]


class Exercise:
    def __init__(
        self,
        plan: Plan,
        world: World,
        clients: Clients,
        faults: Sequence[Fault] = (),
        census: Callable[[], Awaitable[Census | None]] | None = None,
        progress: Progress = lambda result: None,
    ) -> None:
        """`faults` are taken in turn, `plan.faults` times in all."""
        self._plan, self._world, self._clients = plan, world, clients
        self._faults, self._census, self._progress = faults, census, progress
        self._dice = random.Random(plan.seed)
        self._result = Result(plan, clients.records)

    async def run(self) -> Result:
        messages = schedule(self._plan)
        if self._plan.tools:
            await self._list_tools()
        self._clients.start_clock()
        span = max(messages[-1].due, self._plan.faults * FAULT_SPACING_SECONDS)
        async with asyncio.TaskGroup() as watching:
            watcher = watching.create_task(self._watch())
            async with asyncio.TaskGroup() as tasks:
                for number in range(self._plan.faults):
                    due = span * (number + 0.5 + self._dice.random()) / (self._plan.faults + 1)
                    tasks.create_task(self._inject(number, due))
                for message in messages:
                    await asyncio.sleep(message.due - self._clients.now())
                    tasks.create_task(self._clients.send(message))
            watcher.cancel()
        await self._sample()
        return await self._conclude()

    async def _list_tools(self) -> None:
        """As an Operator would on adding a server. It also shows that the fleet can reach this process."""
        tested = {"error": "It did not answer in time."}
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                tested = await self._clients.request("POST", f"/api/mcp-servers/{SERVER}/test")
        if not tested.get("ok"):
            raise UserError(f"The drill's fleet can't reach the drill's MCP server. {tested.get('error')}")

    async def _watch(self) -> None:
        while True:
            await asyncio.gather(self._sample(), asyncio.sleep(SAMPLE_SECONDS))

    async def _sample(self) -> None:
        if self._census and (census := await self._census()):
            self._result.samples.append((self._clients.now(), census))
        self._progress(self._result)

    async def _inject(self, number: int, due: float) -> None:
        await asyncio.sleep(due - self._clients.now())
        fault = self._faults[number % len(self._faults)]
        while True:
            strike = Strike(fault.kind, self._clients.now())
            if (hit := await fault.strike(self._candidates())) or strike.at > due + FIND_TARGET_SECONDS:
                break
            await asyncio.sleep(0.25)
        self._result.strikes.append(strike)
        if hit:
            strike.at, strike.target = self._clients.now(), hit.target
            if await self._probe(number, hit, strike.at + self._plan.timeout):
                strike.recovery_seconds = self._clients.now() - strike.at
            if hit.over:
                await hit.over

    def _candidates(self) -> list[str]:
        records = self._clients.records
        at_work = sorted(
            {record.message.entity for record in records if record.accepted and not record.ended}
        )
        self._dice.shuffle(at_work)
        recent = (record.message.entity for record in reversed(records[-100:]))
        return list(dict.fromkeys([*at_work, *recent, entity_id(0)]))

    async def _probe(self, number: int, hit: Hit, deadline: float) -> bool:
        """Probes are judged like any other message."""
        entity, attempts = hit.entity or sleeper_id(number), count()
        while (now := self._clients.now()) < deadline:
            id = f"probe{number}-{next(attempts)}"
            record = await self._clients.send(Message(id, entity, id, now, hit.needs_tool, is_probe=True))
            if not is_answered(record):
                break
            if not hit.needs_tool or id in self._world.receipts:
                return True
        return False

    async def _conclude(self) -> Result:
        result, world = self._result, self._world

        async def read(entity: str) -> None:
            result.transcripts[entity] = await self._clients.transcript(entity)

        with suppress(TimeoutError):  # a conversation that can't be read counts as lost
            async with asyncio.timeout(self._plan.timeout):
                await asyncio.gather(*map(read, {record.message.entity for record in result.records}))
        faulted = any(strike.target for strike in result.strikes)
        result.findings = judge(
            result.records, result.transcripts, world.charges, world.receipts, faulted=faulted
        )
        result.strikes.sort(key=lambda strike: strike.at)
        result.effects = world.charges.total()
        result.effects_interrupted = sum(
            record.message.uses_tool and record.message.id not in world.receipts for record in result.records
        )
        return result
