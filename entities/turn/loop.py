"""The turn: ask the model, run the calls it makes, and repeat until it has no more."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from entities.config.declaration import Cognition
from entities.events import Replied
from entities.gates.redaction import Redactor
from entities.gates.sealing import seal_call
from entities.journal import Journal, Page
from entities.models.messages import (
    ContextOverflow,
    Model,
    ModelError,
    Postponed,
    Reply,
    Request,
    RequestRejected,
    TextSink,
)
from entities.store import approvals, inbox, log
from entities.store.inbox import Item
from entities.tools.door import Door
from entities.tools.family import load_family
from entities.turn import compaction
from entities.turn.ending import end_turn
from entities.turn.history import History, estimate_tokens
from entities.turn.progress import CallState, Progress

MAX_PARALLEL_CALLS = 16
MAX_OVERFLOW_RETRIES = 3
STUCK_AFTER_CALLS = 5
"""Identical calls in a row. The retry guard refused all but the first two."""


@dataclass(frozen=True, slots=True)
class Turn:
    """It keeps no state of its own: the next step follows from the events so far, so any successor can take it."""

    journal: Journal
    item: Item
    history: History
    door: Door
    model: Model
    system: Sequence[str]
    cognition: Cognition
    sink: TextSink
    redact: Redactor
    should_yield: Callable[[], bool]
    """Asked before each model call. If true, the turn is put back in the inbox to go on later."""

    async def run(self) -> None:
        """Return once the turn has ended or been put back."""
        progress = self.history.progress
        assert progress
        try:
            while await self._step(progress):
                pass
        except (ContextOverflow, RequestRejected) as error:
            # Left in the history, whatever the server refused would fail every later turn too.
            await end_turn(self.journal, self.item, "failed", self.redact(str(error)), withheld=True)
        except Postponed as postponed:
            until = postponed.until
            await self.journal.write(lambda page: self._postpone(page, until))
        except ModelError as error:
            await end_turn(self.journal, self.item, "failed", self.redact(str(error)))

    async def _step(self, progress: Progress) -> bool:
        await self._run_calls(progress)
        results = [(state.streak, state.result) for state in progress.calls.values() if state.result]
        if waiting := [state.asked.approval for state in progress.open_calls if state.asked]:
            await self._park(lambda page: approvals.next_change(page.tx, waiting, page.now))
        elif any(result.ends_turn for _, result in results):
            await end_turn(self.journal, self.item, "done", parting=await self.door.parting())
        elif stuck := [
            result.tool for streak, result in results if streak >= STUCK_AFTER_CALLS and result.is_error
        ]:
            reason = (
                f"The model kept repeating the same call to {stuck[0]!r}, so the retry guard ended the turn."
            )
            await end_turn(self.journal, self.item, "failed", reason)
        elif progress.steps >= self.cognition.max_steps:
            reason = f"The turn reached its step limit of {self.cognition.max_steps} (cognition.max_steps)."
            await end_turn(self.journal, self.item, "failed", reason)
        elif self.should_yield():
            await self._park(lambda page: page.now)
        else:
            return await self._take(await self._ask(), progress)
        return False

    async def _run_calls(self, progress: Progress) -> None:
        for alone, group in groupby(progress.open_calls, self.door.runs_alone):
            if not alone:
                await self._run_together(list(group))
                continue
            for state in group:
                await self.door.call(state)
                if state.result is None:
                    return  # it waits for approval, and what follows may depend on it

    async def _run_together(self, states: list[CallState]) -> None:
        queue = iter(states)

        async def lane() -> None:
            for state in queue:
                await self.door.call(state)

        async with asyncio.TaskGroup() as lanes:
            for _ in states[:MAX_PARALLEL_CALLS]:
                lanes.create_task(lane())

    async def _ask(self) -> Reply:
        specs = [tool.spec for tool in await self.door.listed()]
        room = self.cognition.max_context_tokens
        overhead = sum(map(estimate_tokens, self.system)) + sum(spec.tokens for spec in specs)
        if compaction.is_due(self.history, overhead, room):
            await self._compact(room)
        retries = MAX_OVERFLOW_RETRIES
        while True:
            temperature, max_tokens = self.cognition.temperature, self.cognition.max_output_tokens
            messages, memo = self.history.messages(), self.history.memo
            request = Request(self.system, messages, specs, temperature, max_tokens, memo=memo)
            try:
                return await self.model.complete(request, self.sink)
            except ContextOverflow:
                self.sink.reset()
                room = min(room // 2, self.history.tokens)  # the real limit is lower than the declared one
                if not retries or not await self._compact(room):
                    raise
                retries -= 1

    async def _compact(self, room_tokens: int) -> bool:
        if (event := await compaction.compact(self.history, self.model, room_tokens)) is None:
            return False

        def record(page: Page) -> None:
            stamped, start = page.append(self.item, event), self.history.checkpoint(event.keep_from)
            log.set_checkpoint(page.tx, page.actor, page.entity, stamped.owner, stamped.conversation, start)

        await self.journal.write(record)
        return True

    async def _take(self, reply: Reply, progress: Progress) -> bool:
        """Commit the reply, and say whether the turn goes on."""
        message, journal = reply.message, self.journal
        calls = [await seal_call(journal.site, journal.entity, call, self.redact) for call in message.calls]
        event = Replied(
            text=self.redact(message.text),
            calls=tuple(replace(call, arguments=self.redact(call.arguments)) for call in calls),
            opaque=dict(message.opaque),
            model=reply.model,
            usage=reply.usage,
        )
        if event.calls:
            await self.journal.append(self.item, event)
        elif event.text.strip() or (reply.stop == "end" and progress.steps):
            parting = await self.door.parting(event.text)
            await end_turn(self.journal, self.item, "done", last=event, parting=parting)
        else:
            refused = reply.stop == "refusal"
            await end_turn(
                self.journal, self.item, "failed", _SILENCES[reply.stop], last=event, withheld=refused
            )
        return bool(event.calls)

    def _postpone(self, page: Page, until: float) -> None:
        inbox.park(page.tx, self.item.number, until)
        if (named := self.item.body.get("family")) and (tell := load_family(named).on_postponed):
            tell(page, self.item)

    async def _park(self, until: Callable[[Page], float]) -> None:
        await self.journal.write(lambda page: inbox.park(page.tx, self.item.number, until(page)))


_SILENCES = {
    "end": "The model's reply was empty.",
    "length": "The model reached its output limit before it said anything. Raise cognition.max_output_tokens.",
    "refusal": "The model declined to answer.",
}
