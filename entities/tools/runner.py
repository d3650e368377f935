"""Every tool call, whoever makes it, goes through `ToolRunner.call`."""

import asyncio
import json
import logging
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from entities.base import pictures
from entities.base.errors import Refused, StoreUnavailable, ToolError, UserError, explain
from entities.base.events import (
    ApprovalAsked,
    ApprovalDecided,
    CallerCall,
    CallRefused,
    Event,
    Replied,
    Said,
    ToolFinished,
    ToolStarted,
)
from entities.services.history import History
from entities.services.progress import CallState
from entities.services.writer import FencedTx, FencedWriter
from entities.store import approvals, caller_calls
from entities.store.database import Tx
from entities.store.declarations import granted
from entities.store.inbox import CALL, Item
from entities.tools import results, selection
from entities.tools.approval import is_trusted, reason_to_ask
from entities.tools.family import ALWAYS, CALLER, Slot
from entities.tools.rights import SHUT_OUT, has_lapsed
from entities.tools.tool import Answer, Commit, Context, Result, Tool
from entities.tools.toolbox import Toolbox, renew

log = logging.getLogger(__name__)

IDENTICAL_CALLS_ALLOWED = 2
MAX_SAID_PER_TURN = 12
MAX_IMAGES = 8
MAX_IMAGE_CHARS = 7_000_000
OUTCOME_UNKNOWN = (
    "This call was interrupted and was not run again, so its outcome is unknown. "
    "Check what it did before you repeat it."
)
NO_RESULT = "The caller sent no result in time, so the outcome of this call is unknown."


class ToolRunner:
    def __init__(
        self,
        writer: FencedWriter,
        item: Item,
        history: History,
        ctx: Context,
        box: Toolbox,
        *,
        can_ask: bool = True,
    ) -> None:
        """Without `can_ask` nobody is there to approve, and a call that needs approval is denied."""
        self._writer, self._item, self._history = writer, item, history
        self._ctx, self._box, self._can_ask = replace(ctx, background=item.background), box, can_ask

    @property
    def tools(self) -> list[Tool[Any]]:
        return list(self._ctx.tools)

    @property
    def slots(self) -> Mapping[str, Slot]:
        return self._box.slots

    @property
    def may_be_silent(self) -> bool:
        """Whether no answer can be right: for work that nobody waits on, in a group, or between Entities."""
        return bool(self._item.background or self._item.origin.room or self._item.origin.hops)

    async def listed(self) -> list[Tool[Any]]:
        """Those of `tools` that the next request carries."""
        if (box := await renew(self._ctx, self._box)) is not self._box:
            grants = await self._writer.read(lambda tx: granted(tx, self._ctx.entity.id))
            self._box, self._ctx = box, replace(self._ctx, tools=box.tools(grants))
        box = self._box
        tools = await selection.listed(
            self._writer, self._ctx, box.selection, self._item.body.get("text", "")
        )
        has_work = any(slot.family not in (ALWAYS, CALLER) for slot in box.slots.values())
        useful = {
            "search_tools": box.selection,
            "describe_tool": box.selection,
            "say": has_work and "schema" not in self._item.body,
            "end_turn": self.may_be_silent,
        }
        return [
            tool for tool in tools if useful.get(tool.name, True) or box.slots[tool.name].family == CALLER
        ]

    async def before_reply(self, reply: str = "") -> list[Said]:
        """What families add to the turn's answer, which is this last reply or else what was said before it."""
        progress = self._history.progress
        assert progress
        hooks = {
            name: family.before_reply for name, family in self._box.families.items() if family.before_reply
        }
        if not hooks or not (answer := reply.strip() or "\n\n".join(progress.said)):
            return []
        grants = await self._writer.read(lambda tx: granted(tx, self._ctx.entity.id))
        added = [await hook(self._ctx, progress, answer) for name, hook in hooks.items() if name in grants]
        return [said for said in added if said]

    def runs_alone(self, state: CallState) -> bool:
        slot = self._box.slots.get(state.call.name)
        if (
            slot is None
            or slot.family == CALLER
            or not (in_order := self._box.families[slot.family].in_order)
        ):
            return False
        return in_order == "all" or not slot.tool.repeatable

    def shares_a_commit(self, reply: Replied) -> bool:
        """Whether it has one call, whose first event comes so soon that the reply can be stored with it."""
        slot = self._box.slots.get(reply.calls[0].name)
        if len(reply.calls) > 1 or slot is None or slot.family == CALLER:
            return False
        return slot.tool.instant or not slot.tool.repeatable

    async def _append(self, state: CallState, *events: Event) -> CallState:
        """Return the call's state as the stored events have it."""
        await self._writer.append(self._item, *state.unstored, *events)
        assert self._history.progress
        return self._history.progress.calls[state.call.id]

    async def call(self, state: CallState) -> None:
        """Afterwards the call has its one result, or it waits for approval or for the caller."""
        with self._ctx.site.instrumentation.calling(state.call):
            await self._call(state)

    async def _call(self, state: CallState) -> None:
        slot = self._box.slots.get(state.call.name)
        if state.requested:
            return await self._take_callers_result(state, slot)
        outcome: Answer | Commit | ToolError
        try:
            if state.started:
                raise ToolError(OUTCOME_UNKNOWN)
            ctx = await self._context(state, slot)
            assert slot
            tool = slot.tool
            raw, arguments = _parse(tool, state.call.arguments)
            if state.streak > IDENTICAL_CALLS_ALLOWED and not (tool.waits and tool.waits(arguments)):
                message = "You made this same call twice just now. Use its result, or do something else."
                raise Refused(message, "retry")
            reason = (tool.gate and tool.gate(ctx, arguments)) or reason_to_ask(ctx, slot, raw, arguments)
            if reason and state.unstored:
                state = await self._append(state)
            if (reason or state.asked) and not await self._approved(state, raw, reason or ""):
                return None
            if slot.family == CALLER:
                state.to_request = CallerCall(state.public_id, tool.name, raw, ctx.caller)
                return None
            if not tool.repeatable:
                state = await self._append(state, ToolStarted(call_id=state.call.id, tool=tool.name))
                ctx = replace(ctx, **self._keys(state))
            outcome = await tool.run(ctx, arguments)
            if not isinstance(outcome, Commit):
                outcome = _as_result(outcome)
                for family in self._box.families.values():
                    if family.after_tool:
                        outcome = await family.after_tool(ctx, tool, arguments, outcome)
                if outcome.images:
                    outcome = replace(
                        outcome, images=await asyncio.to_thread(pictures.fitted, outcome.images)
                    )
        except StoreUnavailable:
            raise
        except Exception as error:
            outcome = self._as_tool_error(state, error)
        await self._record(state, slot, outcome)

    async def _take_callers_result(self, state: CallState, slot: Slot | None) -> None:
        def take(tx: Tx) -> Result:
            if (given := caller_calls.take(tx, entity, state.public_id)) is None:
                return Result(NO_RESULT, is_error=True)
            return Result(given.text, is_error=given.is_error)

        site, entity = self._writer.site, self._ctx.entity.id
        if await site.store.read_little(caller_calls.is_settled, entity, state.public_id, site.clock()):
            await self._record(state, slot, Commit(take))

    async def _context(self, state: CallState, slot: Slot | None) -> Context:
        """Grants are read for each call, so a revocation holds in mid-turn."""
        id, origin, now = self._ctx.entity.id, self._ctx.origin, self._ctx.site.clock()
        grants, lapsed = await self._writer.site.store.read_little(
            lambda tx: (granted(tx, id), has_lapsed(tx, id, origin, now))
        )
        if lapsed:
            raise Refused(f"This call did not run, because {SHUT_OUT}.", "grant")
        self._ctx = replace(self._ctx, tools=self._box.tools(grants))
        if slot is None or not slot.is_granted(grants):
            hint = " search_tools lists yours." if self._box.selection else ""
            raise Refused(f"You have no tool named {state.call.name[:80]!r}.{hint}", "grant")
        return replace(
            self._ctx,
            messages=self._history.messages(),
            **self._keys(state),
            turn=self._item.id,
            files=self._history.files,
            doubt=(doubt := self._doubt()),
            unasked=bool(doubt or not origin.may_use_tools) and is_trusted(self._ctx, slot),
        )

    def _keys(self, state: CallState) -> dict[str, Any]:
        return {"call_key": f"{self._ctx.actor}/{state.key}", "call_id": state.public_id}

    def _doubt(self) -> str | None:
        if self._item.kind == CALL:  # no model chose it
            return None
        if self._ctx.entity.has_players_words:
            return "a Player wrote part of this Entity's persona"
        if self._ctx.origin.room and self._history.has_others_words:
            return "people who are not Operators or members have spoken in this conversation"
        return self._box.doubt

    async def _approved(self, state: CallState, raw: dict[str, Any], reason: str) -> bool:
        if not self._can_ask:
            raise Refused(
                f"DENIED: this needs approval, because {reason}, and nobody can be asked here.", "approval"
            )

        def ask(fenced: FencedTx) -> None:
            asked = ApprovalAsked(
                approval=secrets.token_hex(6),
                call_id=state.call.id,
                tool=state.call.name,
                arguments=raw,
                reason=reason,
                expires_at=fenced.now + self._ctx.entity.approval.timeout_seconds,
            )
            approvals.ask(
                fenced.tx, fenced.entity, self._item.number, fenced.append(self._item, asked), fenced.now
            )

        def take_note(fenced: FencedTx) -> None:
            assert state.asked
            id = state.asked.approval
            row = approvals.settle(fenced.tx, id, fenced.now)
            if row["status"] != "pending":
                decision, by = row["status"], row["decided_by"]
                fenced.append(
                    self._item, ApprovalDecided(approval=id, call_id=state.call.id, decision=decision, by=by)
                )

        if state.decided is None:
            await self._writer.write(take_note if state.asked else ask)
        if state.decided and state.decided.decision == "denied":
            raise Refused("The approver denied this call. It did not run.", "approval")
        if state.decided and state.decided.decision == "expired":
            raise Refused("Nobody approved this call in time, so it is denied. It did not run.", "approval")
        return state.decided is not None

    async def _record(
        self, state: CallState, slot: Slot | None, outcome: Answer | Commit | ToolError
    ) -> None:
        def record(fenced: FencedTx) -> None:
            for reply in state.unstored:
                fenced.append(self._item, reply)
            answer = self._commit(fenced, state, outcome) if isinstance(outcome, Commit) else outcome
            call, redact = state.call, self._ctx.redactor
            if isinstance(answer, Refused):
                reason, person = redact(str(answer)), self._item.origin.person
                refusal = CallRefused(
                    call_id=call.id, tool=call.name, gate=answer.gate, reason=reason, person=person
                )
                fenced.append(self._item, refusal)
            result = (
                Result(str(answer), is_error=True) if isinstance(answer, ToolError) else _as_result(answer)
            )
            if result.said or result.files:
                result = self._say(fenced, result, redact(result.said or ""))
            outside = slot is not None and slot.tool.untrusted and not isinstance(answer, Refused)
            fenced.append(self._item, self._finished(fenced, state, result, outside))

        await self._writer.write(record, None if isinstance(outcome, Commit) else 1 + len(state.unstored))
        if isinstance(outcome, Commit) and outcome.nudge:
            self._ctx.site.fleet.nudge(outcome.nudge)

    def _commit(self, fenced: FencedTx, state: CallState, commit: Commit) -> Answer | ToolError:
        try:
            with fenced.tx.savepoint():
                return commit.effect(fenced.tx)
        except (ToolError, UserError) as error:
            return self._as_tool_error(state, error)

    def _say(self, fenced: FencedTx, result: Result, text: str) -> Result:
        assert self._history.progress
        said = self._history.progress.said
        if text in said and not result.files:
            repeat = "Not sent: you already said that."
            # A tool that did more than speak still reports the rest.
            told = {**result.content, "chat": repeat} if isinstance(result.content, dict) else repeat
            return replace(result, content=told)
        if len(said) >= MAX_SAID_PER_TURN:
            return replace(result, content="Not sent: that is enough messages for one turn.", is_error=True)
        fenced.append(self._item, Said(text=text, files=result.files))
        return result

    def _finished(self, fenced: FencedTx, state: CallState, result: Result, outside: bool) -> ToolFinished:
        ctx = self._ctx
        text, marked = (
            ctx.redactor(results.as_text(result.content)),
            ctx.entity.security.mark_untrusted_content,
        )
        text = results.fit(fenced.tx, ctx, fenced.seq + 1, text, untrusted=outside and marked)
        images = tuple(image for image in result.images if len(image.data) <= MAX_IMAGE_CHARS)[:MAX_IMAGES]
        if left_out := len(result.images) - len(images):
            text += f"\n[{left_out} left out: a result holds at most {MAX_IMAGES} images of 5 MB each]"
        return ToolFinished(
            call_id=state.call.id,
            tool=state.call.name,
            text=text,
            images=images,
            is_error=result.is_error,
            ends_turn=result.ends_turn,
        )

    def _as_tool_error(self, state: CallState, error: Exception) -> ToolError:
        if isinstance(error, ToolError):
            return error
        if isinstance(error, UserError):
            return ToolError(str(error))
        text = f"{type(error).__name__}: {error}"
        log.error("%s failed: %s", state.call.name, self._ctx.redactor(text))
        return ToolError(f"The tool failed with {text}")


def _parse(tool: Tool[Any], text: str) -> tuple[dict[str, Any], Any]:
    try:
        raw = json.loads(text.strip() or "{}", parse_constant=_not_a_number)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Send one JSON object.") from None
    if not isinstance(raw, dict):
        raise ToolError("The arguments must be one JSON object.")
    try:
        return raw, tool.parse(raw)
    except ValidationError as error:
        problems = explain(error)
    except ValueError as error:
        problems = str(error)
    raise ToolError(f"Invalid arguments for {tool.name}: {problems}")


def _not_a_number(text: str) -> None:
    raise ValueError(f"{text} is not a number")


def _as_result(answer: Answer) -> Result:
    return Result(answer) if isinstance(answer, str | Mapping) else answer
