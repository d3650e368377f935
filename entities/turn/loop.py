"""The turn: ask the model, run the calls it makes, and repeat until it has no more."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from entities.base.events import Briefed, Delayed, Replied, ToolsRequested
from entities.base.messages import (
    ContextOverflow,
    Model,
    ModelError,
    Postponed,
    Reply,
    Request,
    RequestRejected,
    TextSink,
    ToolSpec,
    Unavailable,
)
from entities.base.times import duration
from entities.config.declaration import Cognition
from entities.gates.redaction import Redactor
from entities.gates.sealing import seal_call
from entities.services.history import History, estimate_tokens
from entities.services.progress import CORRECTION, CallState, Progress
from entities.services.writer import FencedTx, FencedWriter
from entities.store import approvals, caller_calls, inbox, log
from entities.store.inbox import Item
from entities.tools.family import load_families
from entities.tools.runner import ToolRunner
from entities.turn import compaction, faults
from entities.turn.ending import end_turn
from entities.turn.wishes import MAX_RETRIES, Unfit, Wishes

MAX_PARALLEL_CALLS = 16
MAX_OVERFLOW_RETRIES = 3
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 2, 30
STUCK_AFTER_CALLS = 5
"""Identical calls in a row. The retry guard refused all but the first two."""


@dataclass(frozen=True, slots=True)
class Turn:
    """It keeps no state of its own: the next step follows from the events so far, so any successor can take it."""

    writer: FencedWriter
    item: Item
    history: History
    runner: ToolRunner
    model: Model
    system: Sequence[str]
    notes: Callable[[], Awaitable[Mapping[str, str]]]
    """What the model should know now, by title. Only what has changed is sent, so nothing sent is ever edited."""
    cognition: Cognition
    retry_seconds: float
    sink: TextSink
    redact: Redactor
    should_yield: Callable[[], bool]
    """Asked before each model call. If true, the turn is put back in the inbox to go on later."""
    wishes: Wishes = field(default_factory=lambda: Wishes({}))

    async def run(self) -> None:
        """Return once the turn has ended or been put back."""
        progress = self.history.progress
        assert progress
        try:
            await self._run_calls(progress)
            while await self._step(progress):
                pass
        except (ContextOverflow, RequestRejected) as error:
            # Left in the history, whatever the server refused would fail every later turn too.
            reason, was_taken = self.redact(str(error)), progress.steps > 0
            await end_turn(self.writer, self.item, "failed", reason, withheld=True, keeps_message=was_taken)
        except Unavailable as error:
            await self._wait_for_a_model(error, progress)
        except Postponed as postponed:
            until = postponed.until
            await self.writer.write(lambda fenced: self._postpone(fenced, until))
        except ModelError as error:
            await end_turn(self.writer, self.item, "failed", self.redact(str(error)))

    async def _step(self, progress: Progress) -> bool:
        results = [(state.streak, state.result) for state in progress.calls.values() if state.result]
        if waiting := progress.open_calls:
            await self._park(lambda fenced: self._wait_for(fenced, waiting))
        elif any(result.ends_turn for _, result in results) and self.wishes.schema is None:
            await end_turn(self.writer, self.item, "done", additions=await self.runner.before_reply())
        elif stuck := [
            result.tool for streak, result in results if streak >= STUCK_AFTER_CALLS and result.is_error
        ]:
            reason = (
                f"The model kept repeating the same call to {stuck[0]!r}, so the retry guard ended the turn."
            )
            await end_turn(self.writer, self.item, "failed", reason)
        elif progress.steps >= self.cognition.max_steps:
            reason = f"The turn reached its step limit of {self.cognition.max_steps} (cognition.max_steps)."
            await end_turn(self.writer, self.item, "failed", reason)
        elif self.should_yield():
            await self._park(lambda fenced: fenced.now)
        else:
            specs = self.wishes.offered([tool.spec for tool in await self.runner.listed()], progress)
            return await self._take(await self._ask(specs, progress), progress, specs)
        return False

    def _wait_for(self, fenced: FencedTx, states: Sequence[CallState]) -> float:
        """Hand the caller its calls, all in one event. Return when to look again."""
        tx, now = fenced.tx, fenced.now
        if calls := tuple(state.to_request for state in states if state.to_request and not state.requested):
            requested = ToolsRequested(calls=calls, expires_at=now + self.wishes.tool_seconds)
            caller_calls.request(tx, fenced.entity, self.item.number, fenced.append(self.item, requested))
        asked = [state.asked.approval for state in states if state.asked and not state.decided]
        changes = approvals.next_change(tx, asked, now) + caller_calls.next_change(tx, self.item.number, now)
        return min(changes, default=now)

    async def _run_calls(self, progress: Progress) -> None:
        for alone, group in groupby(progress.open_calls, self.runner.runs_alone):
            if not alone:
                await self._run_together(list(group))
                continue
            for state in group:
                await self.runner.call(state)
                if state.result is None:
                    return  # it waits for approval, and what follows may depend on it

    async def _run_together(self, states: list[CallState]) -> None:
        queue = iter(states)

        async def lane() -> None:
            for state in queue:
                await self.runner.call(state)

        async with asyncio.TaskGroup() as lanes:
            for _ in states[:MAX_PARALLEL_CALLS]:
                lanes.create_task(lane())

    async def _ask(self, specs: Sequence[ToolSpec], progress: Progress) -> Reply:
        cognition, room = self.cognition, self.cognition.max_context_tokens
        overhead = sum(map(estimate_tokens, self.system)) + sum(spec.tokens for spec in specs)
        await self._brief()
        if compaction.is_due(self.history, overhead, room):
            with suppress(compaction.NoSummary):  # there is still room, and the next step tries again
                await self._compact(room)
        retries = MAX_OVERFLOW_RETRIES
        while True:
            options = cognition.temperature, cognition.max_output_tokens, cognition.reasoning_effort
            messages = self.history.messages() + self.wishes.retried
            output = self.wishes.output(self.runner.slots, progress)
            request = Request(self.system, messages, specs, *options, output, memo=self.history.memo)
            try:
                return await self.model.complete(request, self.sink)
            except ContextOverflow:
                self.sink.reset()
                room = min(room // 2, self.history.tokens)  # the real limit is lower than the declared one
                if not retries or not await self._compact(room):
                    raise
                retries -= 1

    async def _brief(self) -> None:
        wanted = {self.redact(title): self.redact(text) for title, text in (await self.notes()).items()}
        if news := {
            title: text for title, text in wanted.items() if text != self.history.notes.get(title, "")
        }:
            await self.writer.append(self.item, Briefed(notes=news))

    async def _compact(self, room_tokens: int) -> bool:
        self.sink.status("Summarising older messages")
        if (event := await compaction.compact(self.history, self.model, room_tokens)) is None:
            return False

        def record(fenced: FencedTx) -> None:
            stamped, start = fenced.append(self.item, event), self.history.checkpoint(event.keep_from)
            log.set_checkpoint(
                fenced.tx, fenced.actor, fenced.entity, stamped.owner, stamped.conversation, start
            )

        await self.writer.write(record)
        await self._brief()
        return True

    async def _take(self, reply: Reply, progress: Progress, specs: Sequence[ToolSpec]) -> bool:
        """Commit the reply, make its calls, and say whether the turn goes on."""
        writer, item = self.writer, self.item
        if progress.delayed:
            await writer.write(lambda fenced: inbox.end_delay(fenced.tx, item.number))
        unused = Replied(text="", model=reply.model, usage=reply.usage)
        if reply.stop == "refusal":
            reason = self.redact(f"The model declined to answer. {reply.refusal[:500]}".strip())
            await end_turn(writer, item, "failed", reason, last=unused, withheld=True)
            return False
        reply = faults.with_written_calls(reply, progress)
        wishes = self.wishes
        if not reply.message.calls and (wishes.schema is not None or wishes.owes_a_call(progress)):
            return await self._take_as_wished(reply, unused, progress)
        wishes.retried.clear()
        if wishes.one_call:
            reply = replace(reply, message=replace(reply.message, calls=reply.message.calls[:1]))
        may_be_silent = progress.steps > len(progress.corrections) and self.runner.may_be_silent
        if fault := faults.find_fault(
            reply, progress, {spec.name for spec in specs}, may_be_silent=may_be_silent
        ):
            if len(progress.corrections) >= faults.MAX_CORRECTIONS:
                await end_turn(writer, item, "failed", fault.error, last=unused)
                return False
            correction = Briefed(notes={CORRECTION: fault.correction})
            await writer.append(item, unused, correction)
            return True
        message = reply.message
        calls = [await seal_call(writer.site, writer.entity, call, self.redact) for call in message.calls]
        event = replace(
            unused,
            text=self.redact(message.text),
            calls=tuple(replace(call, arguments=self.redact(call.arguments)) for call in calls),
            opaque=dict(message.opaque),
        )
        if not event.calls:
            additions = await self.runner.before_reply(event.text)
            await end_turn(
                writer, item, "done", last=event, additions=additions, truncated=reply.stop == "length"
            )
        elif self.runner.shares_a_commit(event):
            await self.runner.call(progress.before_storing(event))
        else:
            await writer.append(item, event)
            await self._run_calls(progress)
        return bool(event.calls)

    async def _take_as_wished(self, reply: Reply, unused: Replied, progress: Progress) -> bool:
        text = self.redact(reply.message.text)
        try:
            last = replace(unused, text=await self.wishes.final_text(reply, text, progress))
        except Unfit as unfit:
            if self.wishes.retry(text, unfit):
                await self.writer.append(self.item, unused)
                return True
            reason = (
                f"The model was asked {MAX_RETRIES + 1} times, and no reply would do. Of the last, {unfit}."
            )
            await end_turn(self.writer, self.item, "failed", reason, last=unused)
        else:
            await end_turn(self.writer, self.item, "done", last=last, is_data=True)
        return False

    async def _wait_for_a_model(self, error: Unavailable, progress: Progress) -> None:
        """Put the turn back, with pauses that grow, until `retry_seconds` have passed."""
        now, reason, delayed = self.writer.site.clock(), self.redact(str(error)), progress.delayed
        until = delayed.until if delayed else now + self.retry_seconds
        if now + error.retry_after >= until:
            waited = f" It was tried for {duration(now - delayed.at)}." if delayed else ""
            return await end_turn(self.writer, self.item, "failed", reason + waited)
        pause = min(max((now - delayed.at) / 4 if delayed else 0, FIRST_RETRY_SECONDS), LAST_RETRY_SECONDS)
        again = min(now + max(error.retry_after, pause) + random.uniform(0, pause / 4), until)
        reason += f" The message is kept, and tried again for {duration(self.retry_seconds)}."

        def put_back(fenced: FencedTx) -> None:
            if not delayed:
                fenced.append(self.item, Delayed(reason=reason, until=until))
            inbox.park(fenced.tx, self.item.number, again, reason)

        await self.writer.write(put_back)

    def _postpone(self, fenced: FencedTx, until: float) -> None:
        inbox.park(fenced.tx, self.item.number, until)
        for family in load_families([self.item.body.get("family", "")]).values():
            if family.on_postponed:
                family.on_postponed(fenced, self.item)

    async def _park(self, until: Callable[[FencedTx], float]) -> None:
        await self.writer.write(lambda fenced: inbox.park(fenced.tx, self.item.number, until(fenced)))
