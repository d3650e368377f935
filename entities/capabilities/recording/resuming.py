"""Begins a conversation with a snapshot's history. The Entity does it, since it alone writes its events."""

from entities.base.events import Inherited
from entities.base.messages import AssistantMessage, ToolMessage
from entities.capabilities.recording import snapshots
from entities.interface import (
    Compacted,
    Conflict,
    FencedTx,
    FencedWriter,
    Item,
    Origin,
    ToolFinished,
    TurnEnded,
    Tx,
    UserError,
    inbox,
)
from entities.services.history import Passage
from entities.store import log
from entities.turn.ending import end_turn


def require_new(tx: Tx, actor: str, origin: Origin) -> None:
    if log.read(tx, actor, after=0, limit=1, owner=origin.owner, conversation=origin.conversation):
        raise Conflict(f"The conversation {origin.conversation!r} exists. Resume into one with a new name.")


async def fork(writer: FencedWriter, item: Item) -> None:
    """In one transaction. Nothing is called again, and nothing counts as spent again."""
    store, snapshot_id = writer.site.store, item.body["snapshot"]
    try:
        await store.read(require_new, writer.actor, item.origin)
        _, end = await store.read(snapshots.turn, writer.actor, snapshot_id)
    except UserError as error:
        return await end_turn(writer, item, "failed", str(error))
    history = await snapshots.history_at(store, writer.actor, end)

    def begin(fenced: FencedTx) -> None:
        if history.summary:
            fenced.append(item, Compacted(summary=history.summary.text, keep_from=fenced.seq + 1))
        for passage in history.passages:
            fenced.append(item, _inherited(passage))
        ended = TurnEnded(status="done", reply=f"This conversation goes on from snapshot {snapshot_id}.")
        inbox.finish(fenced.tx, item.number, fenced.append(item, ended))

    await writer.write(begin)


def _inherited(passage: Passage) -> Inherited:
    first, *rest = passage.messages
    if not isinstance(first, AssistantMessage):
        return Inherited(role="user" if passage.can_lead else "note", text=first.text, images=first.images)
    results = tuple(
        ToolFinished(
            call_id=each.call_id, tool=each.name, text=each.text, images=each.images, is_error=each.is_error
        )
        for each in rest
        if isinstance(each, ToolMessage)
    )
    return Inherited(
        role="assistant", text=first.text, calls=first.calls, opaque=dict(first.opaque), results=results
    )
