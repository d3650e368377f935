"""The actor `coder/<id>`: it takes the steps of an Entity's goals, one at a time, and keeps their records.

A step is a turn in its inbox. The transaction that ends the turn leaves an errand, which inspects the workspace
and decides what follows. So an active goal always has an open item, and the supervisor needs to know no more.
"""

import asyncio
import logging
from functools import partial

from entities.config.declaration import Declaration
from entities.events import (
    ApprovalAsked,
    ApprovalDecided,
    Compacted,
    Event,
    Replied,
    Said,
    ToolFinished,
    TurnEnded,
    encode,
    to_json,
)
from entities.execution.client import execution
from entities.gates.output import cap
from entities.goals import agenda, orders, rows, rules, wording
from entities.goals.clerk import Clerk
from entities.goals.phase import Phase
from entities.goals.record import ACTIVE, STOPPING, Goal, Receipt
from entities.goals.rules import Inspection
from entities.goals.sources import Sources
from entities.journal import Page
from entities.site import Site
from entities.store import inbox
from entities.store.actors import entity_actor
from entities.store.inbox import Item
from entities.tools.door import OUTCOME_UNKNOWN
from entities.tools.tool import ToolError
from entities.tools.toolbox import granted_families
from entities.worker import Worker

log = logging.getLogger(__name__)

PUSH_EVERY_SECONDS = 60.0
STOPPING_RECHECK_SECONDS = 1.0
_HEEDED = Replied | Compacted | ToolFinished | Said | ApprovalAsked | ApprovalDecided | TurnEnded


class Coder(Worker):
    def __init__(self, name: str, site: Site) -> None:
        super().__init__(name, site)
        self.journal.reactions.append(self._react)
        self._clerk: Clerk
        self._phase: Phase | None = None
        self._desk = asyncio.Lock()
        """Held by an errand, and by a step as it begins."""

    async def _stay_awake(self) -> None:
        self._clerk = Clerk(self.journal, self.redactor)
        await self._clerk.open()
        await self.journal.write(self._recover)
        await super()._stay_awake()

    def _seconds_to_sleep(self) -> float | None:
        return super()._seconds_to_sleep() if self._running or self.resources.busy else 0

    def _recover(self, page: Page) -> None:
        if (goal := rows.under_way(page.tx, page.entity)) and goal.in_flight:
            rules.note_interruption(goal)
            agenda.commit(page.tx, goal, page.now)

    async def _work(self, item: Item, entity: Declaration) -> None:
        if item.kind in inbox.ERRANDS:
            async with self._desk:
                return await self._run_errand(item, entity)
        entity = await self._within_window(entity)
        async with self._desk:
            phase = Phase(self.journal, self._clerk, item, self._context(entity, item.origin), self.grants)
            if orders.GRANT not in granted_families(entity, self.grants):
                reason = f"The Entity no longer has the grant `{orders.GRANT}`."
                await self.journal.write(
                    lambda page: orders.pause_all(page.tx, page.entity, reason, page.now)
                )
            if (goal := await self.journal.write(phase.begin)) is None:
                return None
        log.info("%s is in phase %d of goal %s (%s)", self.name, goal.phase, goal.task_id, goal.mode)
        self._phase = phase
        try:
            await self._write_out(entity)
            await phase.run(goal, self._model(item, entity), self.live.pen(item), self._should_yield)
            await self._write_out(entity)
        finally:
            self.live.drop_pen(item)
            self._phase = None if self._phase is phase else self._phase

    async def _write_out(self, entity: Declaration) -> None:
        await self._clerk.file()
        await self._clerk.publish(lambda: execution(self._context(entity, agenda.HOUSEKEEPING)))

    async def _run_errand(self, item: Item, entity: Declaration) -> None:
        """It ends only once the files are written, so a crash before that wakes a successor."""
        await self.journal.write(lambda page: inbox.hold(page.tx, item.number))
        if item.body.get("take_stock"):
            await self._clerk.take_stock()
        if step := item.body.get("settle"):
            await self._settle(step, entity)
        await self._write_out(entity)

        def finish(page: Page) -> None:
            goal = rows.under_way(page.tx, page.entity)
            if goal and goal.status in STOPPING and goal.in_flight and item.id.startswith("order/"):
                # A paused turn wakes nobody. Should this worker die during the call, this errand does.
                inbox.park(page.tx, item.number, page.now + STOPPING_RECHECK_SECONDS)
            else:
                inbox.finish(page.tx, item.number, TurnEnded(status="done"))

        await self.journal.write(finish)

    async def _settle(self, step: str, entity: Declaration) -> None:
        goal = await self.journal.read(lambda tx: rows.under_way(tx, entity.id))
        if not (goal and goal.step and goal.step.id == step):
            return
        sources = Sources(self._context(entity, goal.origin), self._clerk.folder, goal.task_id)
        seen, problem = None, None
        try:
            seen = await sources.inspect() if goal.step.begun else None
        except ToolError as error:
            problem = self.redactor(str(error))
        goal = await self.journal.write(partial(self._conclude, step, seen, problem))
        if goal and goal.status not in ACTIVE:
            log.info("%s: goal %s is %s", self.name, goal.task_id, goal.status)
            await self.resources.close()
            if goal.status == "complete":
                await asyncio.to_thread(sources.drop_baseline)

    def _conclude(self, step: str, seen: Inspection | None, problem: str | None, page: Page) -> Goal | None:
        goal = rows.under_way(page.tx, page.entity)
        if not (goal and goal.step and goal.step.id == step):
            return None
        goal.step.error = goal.step.error or problem
        rules.conclude(goal, seen, page.now)
        agenda.commit(page.tx, goal, page.now)
        if seen:
            rows.set_diff(page.tx, goal, seen.diff)
        if goal.status not in ACTIVE:
            page.to_nudge.add(entity_actor(page.entity))
        return goal

    def _react(self, page: Page, item: Item, event: Event) -> None:
        """Carry an event of the step over to the record, in the event's own transaction."""
        if isinstance(event, TurnEnded) and (step := item.body.get("settle")):
            self._conclude(step, None, "The worker kept crashing as it inspected the workspace.", page)
            return agenda.errand(page.tx, page.entity, f"file/{step}", page.now)
        goal = rows.under_way(page.tx, page.entity) if isinstance(event, _HEEDED) else None
        if not (goal and goal.step and goal.step.id == item.id):
            return None
        phase = self._phase if self._phase and self._phase.item.id == item.id else None
        if phase:
            phase.charge(goal, page.now)
        match event:
            case Replied() | Compacted():
                goal.usage += event.usage
                goal.reason = goal.reason if goal.status in STOPPING else None
                goal.amendments_heard = max(goal.amendments_heard, phase.amendments_shown if phase else 0)
            case ToolFinished() if phase and phase.door:
                phase.door.take_receipt(page, goal, event)
            case Said():
                self._pass_on(page, goal, event.text)
            case ApprovalAsked():
                goal.approval = event.approval
                text = wording.question(goal, event.approval, event.tool, to_json(event.arguments))
                agenda.tell(page.tx, goal, "approval", text, page.now, asked=encode(event))
                page.to_nudge.add(entity_actor(page.entity))
            case ApprovalDecided():
                goal.approval = None
            case TurnEnded():
                return self._close_step(page, goal, event, phase)
        agenda.commit(page.tx, goal, page.now)

    def _pass_on(self, page: Page, goal: Goal, text: str) -> None:
        last = goal.last_notification_at
        push = last is None or page.now - last >= PUSH_EVERY_SECONDS
        goal.last_said, goal.last_notification_at = cap(text, 2000), page.now if push else last
        agenda.tell(page.tx, goal, "said", text, page.now, push=push)
        page.to_nudge.add(entity_actor(page.entity))

    def _close_step(self, page: Page, goal: Goal, end: TurnEnded, phase: Phase | None) -> None:
        step = goal.step
        assert step
        if pending := goal.in_flight:
            lost = {"tool": pending.tool, "arguments": pending.arguments, "result": OUTCOME_UNKNOWN}
            receipt = Receipt(id=f"e{goal.sequence + 1}", phase=goal.phase, success=False, **lost)
            rows.add_receipt(page.tx, goal, receipt)
            rules.note_interruption(goal)
        step.interrupted = end.status == "cancelled"
        if end.status == "failed" and not (phase and phase.ran_its_course(goal)):
            step.error = cap(end.error or "", 2000)
        if end.status == "done" and goal.checkpoint is None and end.reply.strip():
            goal.summary = cap(
                f"{goal.summary}\n\nSaid in phase {goal.phase}, unproven: {end.reply}".strip(), 8000
            )
        agenda.commit(page.tx, goal, page.now)
        if self.declaration is None:
            # No errand runs for an Entity that is not declared, and its goals must not seem to.
            orders.pause_all(page.tx, page.entity, self._undeclared, page.now)
            self._conclude(step.id, None, None, page)
        else:
            agenda.errand(page.tx, page.entity, f"settle/{step.id}", page.now, settle=step.id)
