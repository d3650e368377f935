"""A snapshot is a conversation as the model would read it after one turn. Its id is the seq of the turn's end."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from entities.base.events import decode
from entities.base.messages import AssistantMessage, Message, UserMessage
from entities.capabilities.recording.masking import Mask
from entities.capabilities.recording.spans import Recording
from entities.capabilities.recording.timeline import EVENTS_AT_ONCE, described
from entities.interface import Compacted, Event, NotFound, Received, TurnEnded, Tx, Usage
from entities.services.history import History
from entities.store.database import Database

# `|| ''` keeps the planner on the conversation's index.
_IN_CONVERSATION = "FROM events WHERE entity = ? AND owner = ? AND conversation = ? AND actor || '' = ?"


@dataclass(frozen=True, slots=True)
class Snapshot:
    snapshot_id: int
    timestamp: float
    owner: str
    conversation: str
    status: str
    last_query: str
    last_result: str
    error: str | None
    usage: Usage

    @classmethod
    def of(cls, received: Received, end: TurnEnded, mask: Mask) -> "Snapshot":
        return cls(
            *(end.seq, end.at, end.owner, end.conversation, end.status),
            *(mask(received.text), mask(end.reply), mask(end.error), end.usage),
        )


def turns(
    tx: Tx, recording: Recording, after: int, limit: int
) -> tuple[list[tuple[Received, TurnEnded]], int | None]:
    """The turns among the next `limit` endings, and the seq to go on from if there may be more."""
    sql = "SELECT body FROM events WHERE actor = ? AND seq > ? AND seq <= ? AND type = 'turn_ended'"
    sql += " ORDER BY seq LIMIT ?"
    bodies = tx.column(sql, recording.actor, max(after, recording.after_seq), recording.last_seq, limit + 1)
    ends = [end for end in map(decode, bodies[:limit]) if isinstance(end, TurnEnded)]
    found = [(received, end) for end in ends if (received := _beginning(tx, recording.actor, end))]
    return found, ends[-1].seq if len(bodies) > limit else None


def turn(tx: Tx, actor: str, snapshot_id: int) -> tuple[Received, TurnEnded]:
    body = tx.value("SELECT body FROM events WHERE actor = ? AND seq = ?", actor, snapshot_id)
    if body and isinstance(end := decode(body), TurnEnded) and (received := _beginning(tx, actor, end)):
        return received, end
    raise NotFound(f"There is no snapshot {snapshot_id}.")


async def history_at(store: Database, actor: str, end: TurnEnded) -> History:
    history = History()
    async for event in leading_up_to(store, actor, end, end.seq):
        history.apply(event)
    return history


async def leading_up_to(store: Database, actor: str, first: Event, last_seq: int) -> AsyncIterator[Event]:
    """The events of a conversation that give its history at `first`, and from there up to `last_seq`."""

    def some(tx: Tx, after: int) -> list[Event]:
        sql = f"SELECT body {_IN_CONVERSATION} AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        return [decode(body) for body in tx.column(sql, *_key(actor, first), after, last_seq, EVENTS_AT_ONCE)]

    after = await store.read(_checkpoint_at, actor, first) - 1
    while after < last_seq and (events := await store.read(some, after)):
        for event in events:
            yield event
        after = events[-1].seq


def shown(message: Message, mask: Mask) -> dict[str, Any]:
    text = mask(message.text)
    if isinstance(message, AssistantMessage):
        calls = [
            {"id": call.id, "name": call.name, "arguments": mask(call.arguments)} for call in message.calls
        ]
        return {"role": "assistant", "text": text, "calls": calls}
    common = {"text": text, "images": described(message.images)}
    if isinstance(message, UserMessage):
        return {"role": "user", **common}
    return {
        "role": "tool",
        **common,
        "call_id": message.call_id,
        "tool": message.name,
        "is_error": message.is_error,
    }


def _beginning(tx: Tx, actor: str, end: TurnEnded) -> Received | None:
    """None for what ended without having begun, such as a reset, or a message that was cancelled in the queue."""
    received = _latest(tx, actor, end, "message", end.seq)
    return received if isinstance(received, Received) and received.turn == end.turn else None


def _checkpoint_at(tx: Tx, actor: str, event: Event) -> int:
    """The stored checkpoint has moved on since. Turns are replayed whole, as they are from that one."""
    compacted = _latest(tx, actor, event, "compacted", event.seq)
    if not isinstance(compacted, Compacted):
        return 0
    received = _latest(tx, actor, event, "message", compacted.keep_from)
    return received.seq if received else compacted.keep_from


def _latest(tx: Tx, actor: str, beside: Event, type: str, up_to: int) -> Event | None:
    sql = f"SELECT body {_IN_CONVERSATION} AND type = ? AND seq <= ? ORDER BY seq DESC LIMIT 1"
    body = tx.value(sql, *_key(actor, beside), type, up_to)
    return decode(body) if body else None


def _key(actor: str, event: Event) -> tuple[str, str, str, str]:
    return actor.partition("/")[2], event.owner, event.conversation, actor
