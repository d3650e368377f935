"""Hands a message to an Entity, and follows its turn."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

from entities.api.feeds import Feeds, Frame, turn_of
from entities.base.errors import NotFound
from entities.base.events import TurnEnded, decode
from entities.base.origin import Origin
from entities.services.site import Services
from entities.store import caller_calls, inbox, people
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import no_such_entity, require_declaration
from entities.store.inbox import Outcome
from entities.store.log import Entry

MAX_SPELLS_UNCHECKED = 15


@dataclass(frozen=True, slots=True)
class Ticket:
    """Where to find a message's turn, and how it stood when the log had reached `seen_seq`."""

    actor: str
    owner: str
    conversation: str
    after_seq: int
    seen_seq: int
    outcome: Outcome


def find_ticket(tx: Tx, actor: str, owner: str, id: str) -> Ticket:
    if (row := inbox.find(tx, actor, owner, id)) is None:
        raise NotFound(f"There is no message {id!r}.")
    outcome = Outcome.of(row)
    if not outcome.ended and outcome.status != "queued":
        outcome = replace(outcome, tool_calls=caller_calls.pending(tx, actor, owner, id))
    return Ticket(actor, owner, row["conversation"], row["accepted_seq"], row["seq"], outcome)


async def accept(
    site: Services,
    entity: str,
    id: str,
    kind: str,
    body: Mapping[str, Any],
    origin: Origin,
    traceparent: str | None = None,
    *,
    supersedes: bool = False,
) -> Ticket:
    """Once this returns the message is stored, and will be answered whatever crashes.

    If it `supersedes`, a turn before it that waits for the caller's tools is cancelled.
    """
    actor = entity_actor(entity)

    def enqueue(tx: Tx) -> tuple[inbox.Accepted, Ticket]:
        if (has_work := inbox.has_work(tx, entity)) is None:
            raise no_such_entity(entity)
        limit = require_declaration(tx, entity).runtime.max_inbox if has_work else None
        accepted = inbox.enqueue(
            tx, actor, id, kind, body, people.introduce(tx, origin), now=site.clock(), limit=limit
        )
        if not accepted.fresh:
            return accepted, find_ticket(tx, actor, origin.owner, id)
        place = actor, origin.owner, origin.conversation
        if supersedes and has_work:
            caller_calls.cancel_waiting(tx, *place, id)
        return accepted, Ticket(*place, accepted.seq, accepted.seq, Outcome(id, "queued"))

    with site.instrumentation.accepting(actor, traceparent) as trace:
        body = {**body, **trace}
        accepted, ticket = await site.store.write(enqueue)
    if accepted.fresh:
        site.fleet.nudge(actor, asleep=not accepted.awake)
    return ticket


async def frames(
    site: Services, feeds: Feeds, ticket: Ticket, after: int = 0, *, ends_only: bool = False
) -> AsyncGenerator[Frame | None]:
    """The turn's events and live text, up to its `turn_ended`. None marks a quiet spell."""
    start, id = max(after, ticket.after_seq), ticket.outcome.id
    quiet_spells, next_check = 0, 1
    async with aclosing(
        feeds.follow(ticket.actor, start, ticket.seen_seq, ticket.owner, ticket.conversation, id, ends_only)
    ) as feed:
        async for frame in feed:
            if frame is None:
                if ticket.outcome.ended:
                    return  # the caller has seen the end already
                if (quiet_spells := quiet_spells + 1) == next_check:
                    next_check += min(quiet_spells, MAX_SPELLS_UNCHECKED)
                    # This raises if the Entity was purged.
                    now = await site.store.read(find_ticket, ticket.actor, ticket.owner, id)
                    if now.outcome.ended and now.seen_seq <= start:
                        return
                yield None
            elif turn_of(frame) == id:
                yield frame
                if isinstance(frame, Entry) and frame.type == "turn_ended":
                    return


async def outcome(
    site: Services, feeds: Feeds, ticket: Ticket, wait: float, abandoned: Callable[[], bool] = bool
) -> Outcome:
    """How the turn ended. Or how it stands: after `wait` seconds, once `abandoned`, or when it needs its caller."""
    if ticket.outcome.ended or ticket.outcome.tool_calls or not wait:
        return ticket.outcome
    with suppress(TimeoutError):
        async with (
            asyncio.timeout(wait),
            aclosing(frames(site, feeds, ticket, ticket.seen_seq, ends_only=True)) as turn,
        ):
            async for frame in turn:
                if abandoned() or (frame and frame.type == "tools_requested"):
                    break
                if isinstance(frame, Entry) and frame.type == "turn_ended":
                    end = decode(frame.body)
                    assert isinstance(end, TurnEnded)
                    return Outcome.at(end)
    return await site.store.read(standing, ticket)


def standing(tx: Tx, ticket: Ticket) -> Outcome:
    """A message that is queued behind one that waits for a model gives the same reason."""
    found = find_ticket(tx, ticket.actor, ticket.owner, ticket.outcome.id).outcome
    delays = (
        inbox.delays(tx, ticket.actor, ticket.owner, ticket.conversation) if found.status == "queued" else []
    )
    return replace(found, error=delays[0]) if delays else found
