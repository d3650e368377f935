"""One step of a goal, taken as a turn: on the clock, with the coding tools and a context of its own."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace

from entities.base.messages import UserMessage
from entities.capabilities.goals import agenda, rows, rules, surroundings, wording, worktree
from entities.capabilities.goals.file_sync import GoalFileSync
from entities.capabilities.goals.metering import Metered
from entities.capabilities.goals.record import STOPPING, Goal, GoalSpend
from entities.capabilities.goals.runner import GoalToolRunner, PhaseCallbacks
from entities.capabilities.goals.sources import Sources
from entities.capabilities.goals.toolkit import CHECKPOINT, coding_grants, coding_toolbox
from entities.interface import (
    Context,
    FencedTx,
    FencedWriter,
    Item,
    ModelError,
    Postponed,
    Received,
    Replied,
    Reply,
    Request,
    TextSink,
    ToolCall,
    ToolError,
    UserError,
    entity_actor,
    inbox,
    to_json,
)
from entities.services.history import History
from entities.store import approvals
from entities.turn import prompt
from entities.turn.ending import end_turn
from entities.turn.loop import STUCK_AFTER_CALLS, Turn

WAIT_WORTH_TELLING_SECONDS = 60.0
CHARGE_EVERY_SECONDS = 10.0
MAX_CHARGE_SECONDS = 3 * CHARGE_EVERY_SECONDS
"""A longer gap means that the process or its machine stood still, which is downtime."""


class _LimitReached(Exception):
    pass


class Phase:
    """It lasts until the turn ends or is put back. All that a successor needs is in the record and the log."""

    def __init__(
        self, writer: FencedWriter, file_sync: GoalFileSync, item: Item, ctx: Context, grants: Collection[str]
    ) -> None:
        self.item = item
        self.runner: GoalToolRunner | None = None
        self.amendments_shown = 0
        self._writer, self._file_sync, self._ctx, self._grants = writer, file_sync, ctx, grants
        self._task_id: str = item.body["task_id"]
        self._history = History()
        self._model: Metered | None = None
        self._known: dict[str, str] = {}
        self._reminded = False
        self._charged_at = ctx.site.clock()
        self._spent = False

    def begin(self, fenced: FencedTx) -> Goal | None:
        """None if the step is not to be taken after all."""
        goal = rows.under_way(fenced.tx, fenced.entity)
        if not (goal and goal.step and goal.step.id == self.item.id) or goal.status in STOPPING:
            inbox.cancel(fenced.tx, fenced.actor, self.item.origin.owner, self.item.id)
            return None
        inbox.hold(fenced.tx, self.item.number)
        if not goal.step.begun:
            rules.begin(goal)
            agenda.commit(fenced.tx, goal, fenced.now)
            text = self._ctx.redactor(wording.brief(goal, rows.diff(fenced.tx, goal), self._ctx.entity))
            stamp = prompt.stamp(fenced.now, self._ctx.entity.zone_of(goal.origin), None)
            fenced.append(
                self.item, Received(text=text, person=goal.origin.person, role=goal.origin.role, stamp=stamp)
            )
            if goal.step.kind == "check":
                arguments = self._ctx.redactor(to_json({"command": goal.check_command}))
                fenced.append(
                    self.item, Replied(text="", calls=(ToolCall("check", "run_command", arguments),))
                )
        return goal

    async def run(
        self,
        goal: Goal,
        model: Metered,
        sink: TextSink,
        should_yield: Callable[[], bool],
    ) -> None:
        self._history, self._model = await self._writer.history(self.item), model
        meter = asyncio.ensure_future(self._meter())
        allowance = asyncio.timeout(goal.remaining_seconds)
        try:
            async with allowance:
                await self._take(goal, sink, should_yield)
        except _LimitReached:
            await end_turn(self._writer, self.item, "cancelled")
        except (ModelError, UserError, ToolError, OSError) as error:  # a TimeoutError is an OSError
            self._spent = allowance.expired()
            problem = None if self._spent else self._ctx.redactor(str(error) or repr(error))
            await end_turn(self._writer, self.item, "cancelled" if self._spent else "failed", problem)
        finally:
            meter.cancel()
        await self._writer.write(self._charge_now)

    def charge(self, goal: Goal, now: float) -> None:
        """Take the time and the model calls since the last charge off the allowances."""
        if self._model:
            goal.spent, self._model.uncharged = goal.spent + self._model.uncharged, GoalSpend()
        seconds, self._charged_at = min(max(now - self._charged_at, 0), MAX_CHARGE_SECONDS), now
        goal.remaining_seconds = 0 if self._spent else max(round(goal.remaining_seconds - seconds, 3), 0)

    def ran_its_course(self, goal: Goal) -> bool:
        """Whether the turn met its step limit or the retry guard, neither of which is an error of the phase."""
        if (progress := self._history.progress) is None:
            return False
        stuck = any(state.streak >= STUCK_AFTER_CALLS for state in progress.calls.values())
        return stuck or progress.steps >= goal.steps_per_phase

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        """The `Model` that the turn sees. A model that stops with no checkpoint is reminded of it, once."""
        reply = await self._ask(request, sink)
        if reply.message.calls or self._reminded or all(tool.name != CHECKPOINT for tool in request.tools):
            return reply
        if not reply.message.text.strip() or reply.stop != "end":
            return reply
        self._reminded = True
        sink.reset()
        messages = [*request.messages, reply.message, UserMessage(wording.REMINDER)]
        try:
            second = await self._ask(replace(request, messages=messages, memo={}), sink)
        except (_LimitReached, Postponed, ModelError):
            return reply
        return replace(second if second.message.calls else reply, usage=reply.usage + second.usage)

    async def _ask(self, request: Request, sink: TextSink) -> Reply:
        """Each call heeds an order to stop, and the limit on spend."""
        assert self._model
        if (goal := await self._goal()).status in STOPPING:
            raise Postponed(self._ctx.site.clock())
        if rules.limit_reached(goal, goal.spent + self._model.uncharged):
            raise _LimitReached
        try:
            return await self._model.complete(request, sink)
        except Postponed as postponed:
            if postponed.until - self._ctx.site.clock() > WAIT_WORTH_TELLING_SECONDS:
                await self._writer.write(self._tell_of_wait)
            raise

    async def _notes(self) -> dict[str, str]:
        goal = await self._goal()
        assert self._history.progress
        if goal.mode == "work" and goal.checkpoint is None and goal.status not in STOPPING:
            self.amendments_shown = len(goal.amendments)
        return self._known | wording.news(goal, goal.steps_per_phase - self._history.progress.steps)

    def _tell_of_wait(self, fenced: FencedTx) -> None:
        goal = rows.load(fenced.tx, fenced.entity, self._task_id)
        if goal.reason is None:
            goal.reason = "The daily budget is spent. It goes on by itself once that renews or is raised."
            agenda.tell(fenced.tx, goal, "budget", f"Goal {goal.task_id} waits. {goal.reason}", fenced.now)
            agenda.commit(fenced.tx, goal, fenced.now)
            fenced.to_nudge.add(entity_actor(fenced.entity))

    async def _take(
        self,
        goal: Goal,
        sink: TextSink,
        should_yield: Callable[[], bool],
    ) -> None:
        assert goal.step
        entity, ctx = self._ctx.entity, replace(worktree.at_work(self._ctx, goal), message=goal.objective)
        await worktree.open(ctx, goal)
        sources = Sources(ctx, self._file_sync.folder, self._task_id)
        paths = [] if goal.step.kind == "check" else await sources.keep_baseline()
        box = await coding_toolbox(ctx, self._grants, self._task_id, goal.step, sources)
        ctx = replace(ctx, tools=box.tools(self._grants))
        duties = PhaseCallbacks(self._goal, sources.digest, self._file_sync.file)
        self.runner = GoalToolRunner(self._writer, self.item, self._history, ctx, box, duties)
        if goal.step.kind == "check":
            return await self._check(self.runner)
        # A repository's settings can make `git status` run any program.
        place = self._history.notes.get(surroundings.TITLE) or await surroundings.describe(
            ctx, paths, may_run_git=self.runner.would_run_unasked("git status")
        )
        self._known = await prompt.notes(ctx, coding_grants(self._grants), self._history.notes)
        self._known |= box.notes | {surroundings.TITLE: place}
        # The work is judged by the rules that it began under, which the worker may have rewritten.
        originals = (await sources.originals())[1] if goal.mode == "verify" else {}
        system = [
            *(wording.CONDUCT, prompt.identity(entity), prompt.standing_knowledge(entity)),
            *(*prompt.about_tools(ctx, box.prompts), await surroundings.rules(ctx, paths, originals)),
        ]
        await Turn(
            writer=self._writer,
            item=self.item,
            history=self._history,
            runner=self.runner,
            model=self,
            system=[layer for layer in system if layer],
            notes=self._notes,
            retry_seconds=entity.inference.retry_seconds,
            cognition=entity.cognition.model_copy(update={"max_steps": goal.steps_per_phase}),
            sink=sink,
            redact=ctx.redactor,
            should_yield=should_yield,
        ).run()

    async def _check(self, runner: GoalToolRunner) -> None:
        assert self._history.progress
        for state in self._history.progress.open_calls:
            await runner.call(state)
        if waiting := [state.asked.approval for state in self._history.progress.open_calls if state.asked]:
            await self._writer.write(
                lambda fenced: inbox.park(
                    fenced.tx, self.item.number, min(approvals.next_change(fenced.tx, waiting, fenced.now))
                )
            )
        else:
            await end_turn(self._writer, self.item, "done")

    async def _goal(self) -> Goal:
        return await self._writer.read(lambda tx: rows.load(tx, self._writer.entity, self._task_id))

    async def _meter(self) -> None:
        """So that a crash in a long call forgives little."""
        while True:
            await asyncio.sleep(CHARGE_EVERY_SECONDS)
            await self._writer.write(self._charge_now)

    def _charge_now(self, fenced: FencedTx) -> None:
        goal = rows.under_way(fenced.tx, fenced.entity)
        if goal and goal.step and goal.step.id == self.item.id:
            self.charge(goal, fenced.now)
            rows.save(fenced.tx, goal, fenced.now)
