"""Begins a conversation with a snapshot's history. The Entity does it, since it alone writes its events."""

from entities.errors import Conflict, UserError
from entities.events import Compacted, Inherited, ToolFinished, TurnEnded
from entities.journal import Journal, Page
from entities.models.messages import AssistantMessage, ToolMessage
from entities.origin import Origin
from entities.recording import snapshots
from entities.store import inbox, log
from entities.store.database import Tx
from entities.store.inbox import Item
from entities.turn.ending import end_turn
from entities.turn.history import Passage


def require_new(tx: Tx, actor: str, origin: Origin) -> None:
    if log.read(tx, actor, after=0, limit=1, owner=origin.owner, conversation=origin.conversation):
        raise Conflict(f"The conversation {origin.conversation!r} exists. Resume into one with a new name.")


async def fork(journal: Journal, item: Item) -> None:
    """In one transaction. Nothing is called again, and nothing counts as spent again."""
    store, snapshot_id = journal.site.store, item.body["snapshot"]
    try:
        await store.read(require_new, journal.actor, item.origin)
        _, end = await store.read(snapshots.turn, journal.actor, snapshot_id)
    except UserError as error:
        return await end_turn(journal, item, "failed", str(error))
    history = await snapshots.history_at(store, journal.actor, end)

    def begin(page: Page) -> None:
        if history.summary:
            page.append(item, Compacted(summary=history.summary.text, keep_from=page.seq + 1))
        for passage in history.passages:
            page.append(item, _inherited(passage))
        ended = TurnEnded(status="done", reply=f"This conversation goes on from snapshot {snapshot_id}.")
        inbox.finish(page.tx, item.number, page.append(item, ended))

    await journal.write(begin)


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
