"""The tool runner as a goal uses it: one call at a time, announced before it runs, and with a receipt after."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from entities.capabilities.goals import agenda, evidence, git_guard, rows, wording
from entities.capabilities.goals.record import CHECKS_KEPT, STOPPING, Check, Goal, Pending, Receipt
from entities.capabilities.goals.toolkit import CHECKPOINT
from entities.interface import (
    Answer,
    Commit,
    Context,
    FencedTx,
    FencedWriter,
    Item,
    Refused,
    Replied,
    Result,
    Tool,
    ToolError,
    ToolFinished,
    cap,
)
from entities.services.history import History
from entities.services.progress import CallState
from entities.tools.approval import reason_to_ask
from entities.tools.family import Family, Slot
from entities.tools.runner import OUTCOME_UNKNOWN, ToolRunner
from entities.tools.toolbox import Toolbox

MAX_ARGUMENT_CHARS = 4000
MAX_RESULT_CHARS = 5000
_IN_THE_WORKSPACE = ("files", "shell", "code", "lsp")
_UNRECEIPTED = (CHECKPOINT, "say", "end_turn")


class Started(dict[str, str | None]):
    """The sources that each background process began with. Its result speaks of those."""

    busy = False

    async def close(self) -> None:
        pass


@dataclass(frozen=True, slots=True)
class PhaseCallbacks:
    """What the tool runner needs of its phase."""

    goal: Callable[[], Awaitable[Goal]]
    digest: Callable[[], Awaitable[str]]
    file: Callable[[], Awaitable[None]]


class GoalToolRunner(ToolRunner):
    may_be_silent = True

    def __init__(
        self,
        writer: FencedWriter,
        item: Item,
        history: History,
        ctx: Context,
        box: Toolbox,
        duties: PhaseCallbacks,
    ) -> None:
        box.slots = {name: replace(slot, tool=self._watched(slot.tool)) for name, slot in box.slots.items()}
        box.families = {name: self._in_its_workspace(family) for name, family in box.families.items()}
        super().__init__(writer, item, history, ctx, box)
        self._duties = duties
        self._in_order = asyncio.Lock()
        self._goal: Goal
        self._state: CallState
        self._sources: str | None = None
        """The digest as last seen. Reading changes nothing, so it serves until a call that may."""
        self._spoken_of: str | None = None
        self._written: tuple[str, Receipt] | None = None
        self._refusal: str | None = None

    async def listed(self) -> list[Tool[Any]]:
        return [tool for tool in await super().listed() if tool.name != "end_turn"]

    def shares_a_commit(self, reply: Replied) -> bool:
        return False  # the goal's record follows the stored reply

    async def call(self, state: CallState) -> None:
        """Calls run in the order given, so that a test never races the edit before it."""
        async with self._in_order:
            assert self._history.progress
            if self._history.progress.open_calls[0] is not state:
                return  # an earlier call waits for approval
            self._goal, self._state = await self._duties.goal(), state
            if self._goal.checkpoint and state.call.name != "end_turn":
                over = Result("Not run: the phase ended with its checkpoint.", is_error=True, ends_turn=True)
                await super()._record(state, None, over)
            else:
                await super().call(state)
            await self._duties.file()

    def would_run_unasked(self, command: str) -> bool:
        if (slot := self.slots.get("run_command")) is None:
            return False
        raw, ctx = {"command": command}, replace(self._ctx, doubt=self._doubt())
        return reason_to_ask(ctx, slot, raw, slot.tool.parse(raw)) is None

    def take_receipt(self, fenced: FencedTx, goal: Goal, event: ToolFinished) -> None:
        """Called in the transaction that stores a call's result."""
        if self._written is None or self._written[0] != event.text:
            return
        assert goal.step
        receipt, step = self._written[1], goal.step
        step.progressed |= rows.add_receipt(fenced.tx, goal, receipt) and not receipt.by_populace
        goal.in_flight, goal.sources = None, receipt.sources or goal.sources
        if goal.mode == "verify":
            step.disturbed |= receipt.sources not in (None, goal.candidate_sources)
            if receipt.tool in evidence.RUNNERS and (receipt.exit_code is not None or receipt.by_populace):
                check = Check(
                    receipt=receipt.id,
                    phase=receipt.phase,
                    command=cap(evidence.command_of(receipt.tool, self._state.call.arguments), 500),
                    exit_code=receipt.exit_code,
                    by_populace=receipt.by_populace,
                )
                goal.checks = [*goal.checks, check][-CHECKS_KEPT:]
        if receipt.by_populace:
            step.refusal = self._refusal
            step.error = "check_command was interrupted." if receipt.result == OUTCOME_UNKNOWN else None

    async def _context(self, state: CallState, slot: Slot | None) -> Context:
        """A goal stays in one workspace. So in the Entity's, a call that trust would send elsewhere waits instead."""
        ctx = await super()._context(state, slot)
        elsewhere = slot is not None and slot.family in _IN_THE_WORKSPACE and not self._goal.personal
        return replace(ctx, unasked=False) if elsewhere else ctx

    def _placed(self, ctx: Context) -> Context:
        """And in a person's own, a call that was approved runs there too."""
        return replace(ctx, unasked=True) if self._goal.personal else ctx

    def _in_its_workspace(self, family: Family) -> Family:
        if (after := family.after_tool) is None:
            return family
        return replace(family, after_tool=lambda ctx, *rest: after(self._placed(ctx), *rest))

    def _watched(self, tool: Tool[Any]) -> Tool[Any]:
        def gate(ctx: Context, arguments: Any) -> str | None:
            assert self._goal.step
            reason = None
            if tool.name in ("run_command", "run_background") and self._goal.step.kind != "check":
                verifying = self._goal.mode == "verify"
                reason = git_guard.reason_to_ask(self._goal.git, arguments.command, verifying=verifying)
            return (tool.gate(ctx, arguments) if tool.gate else None) or reason

        async def run(ctx: Context, arguments: Any) -> Answer | Commit:
            is_edit = tool.name.startswith("ar_") and not (tool.harmless and tool.harmless(arguments))
            if not await self._writer.write(partial(self._announce, is_edit)):
                raise ToolError("Not run: the goal is stopping.")
            await self._duties.file()
            if is_edit or not tool.repeatable or tool.name in evidence.RUNNERS:
                self._sources = None
            if tool.name == "run_background":
                await self._look()
            return await tool.run(self._placed(ctx), arguments)

        return tool if tool.name in _UNRECEIPTED else replace(tool, gate=gate, run=run)

    def _announce(self, is_world_edit: bool, fenced: FencedTx) -> bool:
        """Once this commits, a pause waits for the call."""
        goal, call = rows.load(fenced.tx, fenced.entity, self._goal.task_id), self._state.call
        if goal.status in STOPPING:
            return False
        arguments = cap(call.arguments, MAX_ARGUMENT_CHARS)
        goal.in_flight = Pending(tool=call.name, arguments=arguments, started_at=fenced.now)
        goal.world_edits += is_world_edit
        agenda.commit(fenced.tx, goal, fenced.now)
        return True

    async def _record(
        self, state: CallState, slot: Slot | None, outcome: Answer | Commit | ToolError
    ) -> None:
        self._refusal = self._ctx.redactor(str(outcome)) if isinstance(outcome, Refused) else None
        self._spoken_of = None
        if state.call.name == CHECKPOINT:
            self._sources = None  # a refused claim may be the first sign of someone else's change
        elif not isinstance(outcome, Commit | ToolError):
            result = outcome if isinstance(outcome, Result) else Result(outcome)
            self._spoken_of = await self._date(state, result)
        await super()._record(state, slot, outcome)

    async def _date(self, state: CallState, result: Result) -> str | None:
        """The sources that the result is evidence about, if it is evidence."""
        call, started = state.call, self._ctx.resources.get(Started, Started)
        process = result.facts.get("process_id", "")
        if call.name == "run_background":
            started[process], self._sources = self._sources, None
        if not (evidence.succeeded(result) and evidence.is_witness(call.name, call.arguments, result)):
            return None
        return started.get(process) if call.name == "check_process" else await self._look()

    async def _look(self) -> str | None:
        with suppress(ToolError):
            self._sources = self._sources or await self._duties.digest()
        return self._sources

    def _finished(self, fenced: FencedTx, state: CallState, result: Result, outside: bool) -> ToolFinished:
        event, call, goal = super()._finished(fenced, state, result, outside), state.call, self._goal
        assert goal.step
        if call.name in _UNRECEIPTED or goal.checkpoint:
            return event
        success = evidence.succeeded(result)
        receipt = Receipt(
            id=f"e{goal.sequence + 1}",
            phase=goal.phase,
            tool=call.name[:200],
            arguments=cap(call.arguments, MAX_ARGUMENT_CHARS),
            result=cap(event.text, MAX_RESULT_CHARS),
            success=success,
            evidence=self._spoken_of is not None,
            exit_code=evidence.exit_code(result),
            signature=evidence.signature(call.name, call.arguments, result) if success else None,
            sources=self._spoken_of,
            by_populace=goal.step.kind == "check",
        )
        self._written = wording.result(goal, receipt, event.text), receipt
        return replace(event, text=self._written[0])
