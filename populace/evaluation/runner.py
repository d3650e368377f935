"""Runs cases on a fleet in this process, whose home is a temporary folder."""

import asyncio
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cluster.in_process import LocalFleet, local_fleet
from entities.api import messages
from entities.api.feeds import Feeds, Status
from entities.base.errors import ToolError, UserError
from entities.base.events import ApprovalAsked, Delayed, Event, Replied, ToolFinished, TurnEnded, decode
from entities.base.home import Home
from entities.base.origin import CALLS, OPERATOR, Origin
from entities.base.secrets import Secrets
from entities.capabilities.budget import ledger, tally
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Execution
from entities.capabilities.memory import memories
from entities.capabilities.time import reminders
from entities.catalog import entities
from entities.catalog.apply import apply
from entities.catalog.files import Bundle
from entities.catalog.problems import find
from entities.config.declaration import Declaration
from entities.config.merging import merge
from entities.config.timezone import zone
from entities.runtime.entity import Entity
from entities.services.site import SUPERVISOR, Services
from entities.store import actors, approvals, inbox, people
from entities.store.database import Tx
from entities.store.declarations import require_declaration
from entities.store.log import Entry
from entities.tools.tool import Context
from populace.evaluation import coding
from populace.evaluation.cases import Case, Step
from populace.evaluation.checks import Observed, misses
from populace.evaluation.mini import with_mini

MAX_FILE_BYTES = 2**20
MAX_MEMORIES = 1000
_SWITCHED_OFF: dict[tuple[str, ...], dict[str, object]] = {
    ("tools", "execution", "workspace_dir"): {"tools": {"execution": {"workspace_dir": ""}}},
    ("ambient", "auto_start"): {"ambient": {"auto_start": False}},
}
"""The settings that would reach a real workspace or start work unasked, each with what undoes it."""


@dataclass(slots=True)
class Run:
    """One case, run once."""

    file: str
    name: str
    misses: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    seconds: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0
    """None if a model has no known price."""
    agent: str = coding.POPULACE
    attempt: coding.Attempt | None = None
    """Of a coding case."""


class _Offline:
    """In place of a bot, which would take a real chat's messages."""

    def __init__(self, name: str, site: Services) -> None: ...

    async def serve(self) -> None:
        await asyncio.Event().wait()

    async def nudge(self) -> None: ...


@asynccontextmanager
async def throwaway_fleet(bundle: Bundle, secrets: Secrets) -> AsyncIterator["Runner"]:
    with tempfile.TemporaryDirectory(prefix="populace-eval-", ignore_cleanup_errors=True) as folder:
        async with local_fleet(Home(Path(folder)), secrets, os.environ) as fleet:
            fleet.kinds["surface"] = _Offline
            try:
                yield Runner(bundle, fleet, feeds := Feeds(fleet.site))
            finally:
                await feeds.close()


class Runner:
    def __init__(self, bundle: Bundle, fleet: LocalFleet, feeds: Feeds) -> None:
        self._bundle, self._fleet, self._feeds = bundle, fleet, feeds
        self._site, self._clock = fleet.site, fleet.clock
        self._began = time.time()

    async def run(
        self, file: str, case: Case, agent: str, limits: coding.Limits, on_status: Callable[[str], None]
    ) -> Run:
        """Every case finds the Entities new. It stops at the first step that misses."""
        run, timeout = Run(file, case.name, agent=agent), limits.seconds
        entity = await self._start(case)
        try:
            for path, text in case.files.items():
                await self._workspace(entity).write(path, text.encode())
            if case.goal:
                work = with_mini if agent == coding.MINI else coding.as_a_goal
                run.attempt, run.misses = await coding.attempt(
                    work, self._context(entity), case, limits, on_status
                )
                run.events = run.attempt.events
            for number, step in enumerate(case.steps, 1):
                async with asyncio.timeout(timeout):
                    found = await self._take(entity, step, run.events, on_status)
                if found:
                    run.misses = [f"Step {number}: {miss}" if len(case.steps) > 1 else miss for miss in found]
                    break
        except TimeoutError:
            run.misses = [f"A step took more than {timeout:g} s (--timeout)."]
        except ToolError as error:
            run.misses = [f"Its files can't be reached. {error}"]
        except UserError as error:
            run.misses = [str(error)]
        run.seconds = time.time() - self._began
        await self._finish(run)
        if run.attempt and agent == coding.MINI:  # its calls pass by the fleet's ledger
            (run.input_tokens, run.output_tokens), run.usd = run.attempt.tokens, None
        return run

    async def _start(self, case: Case) -> Declaration:
        await apply(self._site.store, self._bundle)
        await self._site.store.write(_confine)
        entity = await self._site.store.read(require_declaration, case.entity.lower())
        here = zone((case.steps[0].timezone if case.steps else None) or entity.timezone)
        self._began = time.time()
        now = case.now.replace(tzinfo=case.now.tzinfo or here).timestamp() if case.now else self._began
        self._clock.ahead = now - self._began
        self._fleet.start(SUPERVISOR)
        return entity

    async def _finish(self, run: Run) -> None:
        """Count what the case cost, and erase what it left. Models stay loaded."""
        for name in sorted(self._fleet.live, key=lambda name: name != SUPERVISOR):
            if not name.startswith("model/"):
                await self._fleet.kill(name)
        store, day = self._site.store, ledger.day_of(self._clock())
        await tally.catch_up(store, day, None, in_dollars=True)
        spent = await store.read(lambda tx: tx.all("SELECT * FROM spend"))
        run.input_tokens, run.output_tokens = (sum(row[key] for row in spent) for key in _TOKENS)
        run.usd = sum(row["usd"] for row in spent) if all(row["priced"] for row in spent) else None
        await store.write(_purge)
        shutil.rmtree(self._site.home.root / "entities", ignore_errors=True)

    async def _take(
        self, entity: Declaration, step: Step, log: list[Event], on_status: Callable[[str], None]
    ) -> list[str]:
        id, events = uuid.uuid4().hex, list[Event]()
        origin = Origin(
            person=step.person or OPERATOR,
            role=step.role or ("guest" if step.person else "operator"),
            conversation=f"{CALLS}{id}" if step.run else step.conversation,
            name=step.name,
            timezone=step.timezone,
        )
        kind, body = inbox.MESSAGE, dict[str, object](text=step.say)
        if step.run:
            kind, body = inbox.CALL, {"tool": step.run, "arguments": step.arguments}
        ticket = await messages.accept(self._site, entity.id, id, kind, body, origin)
        async with aclosing(messages.frames(self._site, self._feeds, ticket)) as frames:
            async for frame in frames:
                if isinstance(frame, Status):
                    on_status(frame.text)
                elif isinstance(frame, Entry):
                    events.append(event := decode(frame.body))
                    log.append(event)
                    if isinstance(event, ApprovalAsked):
                        await self._decide(event, approve=step.approve)
                    elif isinstance(event, Delayed):
                        return [event.reason]
                    elif step.run and isinstance(event, ToolFinished) and event.is_error:
                        return [f"{step.run} failed: {event.text}"]
        end = events[-1]
        assert isinstance(end, TurnEnded)
        if end.status != "done":
            return [f"The turn {end.status}. {end.error or ''}"]
        return list(misses(step.expect, await self._observe(entity, step, origin, end.reply, events)))

    async def _decide(self, asked: ApprovalAsked, *, approve: bool) -> None:
        decision: approvals.Decision = "approved" if approve else "denied"
        store, now = self._site.store, self._clock()
        self._fleet.nudge(
            await store.write(approvals.decide, asked.approval, decision, Origin(OPERATOR, "operator"), now)
        )

    async def _observe(
        self, entity: Declaration, step: Step, origin: Origin, reply: str, events: list[Event]
    ) -> Observed:
        files, tools = {}, await self._fleet.actor(actors.entity_actor(entity.id), Entity).tools(origin)
        for path in (*step.expect.file, *step.expect.no_file):
            chunk = await self._workspace(entity).read_chunk(path, 0, MAX_FILE_BYTES)
            files[path] = chunk.data.decode(errors="replace") if chunk else None

        def read(tx: Tx) -> Observed:
            kept = memories.search(tx, entity.id, "", memories.visible(tx, entity.id, origin), MAX_MEMORIES)
            return Observed(
                reply=reply,
                tools=[tool.name for tool in tools],
                calls=[call for event in events if isinstance(event, Replied) for call in event.calls],
                memories=[memory.text for memory in kept],
                reminders=reminders.pending(tx, entity.id),
                files=files,
                seconds=time.time() - self._began,
                zone=zone(people.recognise(tx, origin).timezone or entity.timezone),
            )

        return await self._site.store.read(read)

    def _workspace(self, entity: Declaration) -> Execution:
        return execution(self._context(entity))

    def _context(self, entity: Declaration) -> Context:
        return Context(self._site, entity, Origin(OPERATOR, "operator"), f"eval/{entity.id}", 0)


_TOKENS = ("input_tokens", "output_tokens")


def _confine(tx: Tx) -> None:
    for id in tx.column("SELECT id FROM entities"):
        entity = require_declaration(tx, id)
        if changes := [change for path, change in _SWITCHED_OFF.items() if find(entity.merged, path)]:
            document = merge([entities.document(tx, id), *changes])
            entities.put(tx, id, document, base_dir=entity.base_dir, role="operator")


def _purge(tx: Tx) -> None:
    for id in tx.column("SELECT DISTINCT entity FROM inbox"):
        actors.fence_all(tx, id)
        tx.run("DELETE FROM entities WHERE id = ?", id)
    for table in ("people", "spend", "fleet_spend", "daily_use"):
        tx.run(f"DELETE FROM {table}")
