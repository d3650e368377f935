"""The actor `coder/<id>`: it takes the steps of an Entity's goals, one at a time, and keeps their records.

A step is a turn in its inbox. The transaction that ends the turn leaves an errand, which inspects the workspace
and decides what follows. So an active goal always has an open item, and the supervisor needs to know no more.
"""

import asyncio
import logging
from dataclasses import asdict
from functools import partial

from entities.base.events import ApprovalAsked, ApprovalDecided, encode
from entities.capabilities.execution.client import execution
from entities.capabilities.goals import agenda, orders, rows, rules, wording, worktree
from entities.capabilities.goals.file_sync import GoalFileSync
from entities.capabilities.goals.metering import Metered
from entities.capabilities.goals.phase import Phase
from entities.capabilities.goals.record import ACTIVE, STOPPING, Goal, Receipt
from entities.capabilities.goals.rules import Inspection
from entities.capabilities.goals.sources import Sources
from entities.interface import (
    Compacted,
    Declaration,
    Event,
    FencedTx,
    Item,
    Replied,
    Said,
    Services,
    ToolError,
    ToolFinished,
    TurnEnded,
    cap,
    entity_actor,
    inbox,
    to_json,
)
from entities.runtime.worker import Worker
from entities.tools.runner import OUTCOME_UNKNOWN
from entities.tools.toolbox import granted_families

log = logging.getLogger(__name__)

PUSH_EVERY_SECONDS = 60.0
STOPPING_RECHECK_SECONDS = 1.0
_HEEDED = Replied | Compacted | ToolFinished | Said | ApprovalAsked | ApprovalDecided | TurnEnded


class Coder(Worker):
    def __init__(self, name: str, site: Services) -> None:
        super().__init__(name, site)
        self.writer.reactions.append(self._react)
        self._file_sync: GoalFileSync
        self._phase: Phase | None = None
        self._one_at_a_time = asyncio.Lock()
        """Held by an errand, and by a step as it begins."""

    async def _stay_awake(self) -> None:
        self._file_sync = GoalFileSync(self.writer, self.redactor)
        await self._file_sync.open()
        await self.writer.write(self._recover)
        await super()._stay_awake()

    def _seconds_to_sleep(self) -> float | None:
        return super()._seconds_to_sleep() if self._running or self.resources.busy else 0

    def _recover(self, fenced: FencedTx) -> None:
        if (goal := rows.under_way(fenced.tx, fenced.entity)) and goal.in_flight:
            rules.note_interruption(goal)
            agenda.commit(fenced.tx, goal, fenced.now)

    async def _work(self, item: Item, entity: Declaration) -> None:
        if item.kind in inbox.ERRANDS:
            async with self._one_at_a_time:
                return await self._run_errand(item, entity)
        entity = await self._within_window(entity)
        async with self._one_at_a_time:
            phase = Phase(self.writer, self._file_sync, item, self._context(entity, item.origin), self.grants)
            if orders.GRANT not in granted_families(entity, self.grants):
                reason = f"The Entity no longer has the grant `{orders.GRANT}`."
                await self.writer.write(
                    lambda fenced: orders.pause_all(fenced.tx, fenced.entity, reason, fenced.now)
                )
            if (goal := await self.writer.write(phase.begin)) is None:
                return None
        log.info("%s is in phase %d of goal %s (%s)", self.name, goal.phase, goal.task_id, goal.mode)
        self._phase = phase
        try:
            await self._write_out(entity)
            model = Metered(self._model(item, entity), self.models, entity, in_dollars=bool(goal.limit.usd))
            await phase.run(goal, model, self.live.sink(item), self._should_yield)
            await self._write_out(entity)
        finally:
            self.live.drop_sink(item)
            self._phase = None if self._phase is phase else self._phase

    async def _write_out(self, entity: Declaration) -> None:
        await self._file_sync.file()
        ctx = self._context(entity, agenda.HOUSEKEEPING)
        await self._file_sync.publish(lambda goal: execution(worktree.in_workspace(ctx, goal)))

    async def _run_errand(self, item: Item, entity: Declaration) -> None:
        """It ends only once the files are written, so a crash before that wakes a successor."""
        await self._hold(item)
        if item.body.get("take_stock"):
            await self._file_sync.take_stock()
        if step := item.body.get("settle"):
            await self._settle(step, entity)
        await self._write_out(entity)

        def finish(fenced: FencedTx) -> None:
            goal = rows.under_way(fenced.tx, fenced.entity)
            if goal and goal.status in STOPPING and goal.in_flight and item.id.startswith("order/"):
                # A paused turn wakes nobody. Should this worker die during the call, this errand does.
                inbox.park(fenced.tx, item.number, fenced.now + STOPPING_RECHECK_SECONDS)
            else:
                inbox.finish(fenced.tx, item.number, TurnEnded(status="done"))

        await self.writer.write(finish)

    async def _settle(self, step: str, entity: Declaration) -> None:
        goal = await self.writer.read(lambda tx: rows.under_way(tx, entity.id))
        if not (goal and goal.step and goal.step.id == step):
            return
        ctx = worktree.at_work(self._context(entity, goal.origin), goal)
        sources, seen, problem = Sources(ctx, self._file_sync.folder, goal.task_id), None, None
        try:
            inspection = await sources.inspect() if goal.step.begun else None
            if goal.worktree and rules.would_complete(goal, inspection):
                await worktree.commit(ctx, goal)
            seen = inspection
        except ToolError as error:
            problem = self.redactor(str(error))
        goal = await self.writer.write(partial(self._conclude, step, seen, problem))
        if goal and goal.status not in ACTIVE:
            log.info("%s: goal %s is %s", self.name, goal.task_id, goal.status)
            await self.resources.close()
            if goal.status == "complete":
                await asyncio.to_thread(sources.drop_baseline)
                try:
                    await worktree.close(ctx, goal)
                except ToolError as error:
                    log.warning("%s", error)

    def _conclude(
        self, step: str, seen: Inspection | None, problem: str | None, fenced: FencedTx
    ) -> Goal | None:
        goal = rows.under_way(fenced.tx, fenced.entity)
        if not (goal and goal.step and goal.step.id == step):
            return None
        goal.step.error = goal.step.error or problem
        rules.conclude(goal, seen, fenced.now)
        agenda.commit(fenced.tx, goal, fenced.now)
        if seen:
            rows.set_diff(fenced.tx, goal, seen.diff)
        if goal.status not in ACTIVE:
            fenced.to_nudge.add(entity_actor(fenced.entity))
        return goal

    def _react(self, fenced: FencedTx, item: Item, event: Event) -> None:
        """Carry an event of the step over to the record, in the event's own transaction."""
        if isinstance(event, TurnEnded) and (step := item.body.get("settle")):
            self._conclude(step, None, "The worker kept crashing as it inspected the workspace.", fenced)
            return agenda.errand(fenced.tx, fenced.entity, f"file/{step}", fenced.now)
        goal = rows.under_way(fenced.tx, fenced.entity) if isinstance(event, _HEEDED) else None
        if not (goal and goal.step and goal.step.id == item.id):
            return None
        phase = self._phase if self._phase and self._phase.item.id == item.id else None
        if phase:
            phase.charge(goal, fenced.now)
        match event:
            case Replied() | Compacted():
                goal.usage += event.usage
                goal.reason = goal.reason if goal.status in STOPPING else None
                goal.amendments_heard = max(goal.amendments_heard, phase.amendments_shown if phase else 0)
            case ToolFinished() if phase and phase.runner:
                phase.runner.take_receipt(fenced, goal, event)
            case Said():
                self._pass_on(fenced, goal, event)
            case ApprovalAsked():
                goal.approval = event.approval
                text = wording.question(goal, event.approval, event.tool, to_json(event.arguments))
                agenda.tell(fenced.tx, goal, "approval", text, fenced.now, asked=encode(event))
                fenced.to_nudge.add(entity_actor(fenced.entity))
            case ApprovalDecided():
                goal.approval = None
            case TurnEnded():
                return self._close_step(fenced, goal, event, phase)
        agenda.commit(fenced.tx, goal, fenced.now)

    def _pass_on(self, fenced: FencedTx, goal: Goal, said: Said) -> None:
        last, files = goal.last_notification_at, [asdict(file) for file in said.files]
        push = bool(files) or last is None or fenced.now - last >= PUSH_EVERY_SECONDS
        goal.last_said, goal.last_notification_at = cap(said.text, 2000), fenced.now if push else last
        agenda.tell(fenced.tx, goal, "said", said.text, fenced.now, push=push, markdown=True, files=files)
        fenced.to_nudge.add(entity_actor(fenced.entity))

    def _close_step(self, fenced: FencedTx, goal: Goal, end: TurnEnded, phase: Phase | None) -> None:
        step = goal.step
        assert step
        if pending := goal.in_flight:
            result = wording.STOPPED if goal.status == "cancelling" else OUTCOME_UNKNOWN
            lost = {"tool": pending.tool, "arguments": pending.arguments, "result": result}
            receipt = Receipt(id=f"e{goal.sequence + 1}", phase=goal.phase, success=False, **lost)
            rows.add_receipt(fenced.tx, goal, receipt)
            rules.note_interruption(goal)
        step.interrupted = end.status == "cancelled"
        if end.status == "failed" and not (phase and phase.ran_its_course(goal)):
            step.error = cap(end.error or "", 2000)
        if end.status == "done" and goal.checkpoint is None and end.reply.strip():
            goal.summary = cap(
                f"{goal.summary}\n\nSaid in phase {goal.phase}, unproven: {end.reply}".strip(), 8000
            )
        agenda.commit(fenced.tx, goal, fenced.now)
        if self.declaration is None:
            # No errand runs for an Entity that is not declared, and its goals must not seem to.
            orders.pause_all(fenced.tx, fenced.entity, self._undeclared, fenced.now)
            self._conclude(step.id, None, None, fenced)
        else:
            agenda.errand(fenced.tx, fenced.entity, f"settle/{step.id}", fenced.now, settle=step.id)
