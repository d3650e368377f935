"""Clearing or compacting a conversation on request. The log itself stays whole."""

from entities.events import Compacted, TurnEnded
from entities.journal import Journal, Page
from entities.models.messages import Model, ModelError, Postponed, Usage
from entities.store import inbox, log
from entities.store.inbox import Item
from entities.turn import compaction


async def reset(journal: Journal, item: Item) -> None:
    def clear(page: Page) -> None:
        cleared = Compacted(summary="", keep_from=page.seq + 1)
        _finish(page, item, cleared, cleared.keep_from, "This conversation starts afresh.")

    await journal.write(clear)


async def compact(journal: Journal, item: Item, model: Model, room_tokens: int) -> None:
    history = await journal.history(item)
    try:
        event = await compaction.compact(history, model, room_tokens)
    except Postponed:
        raise ModelError("The budget allows no summary just now, so nothing was compacted.") from None
    start = history.checkpoint(event.keep_from) if event else 0
    reply = (
        "The older part of this conversation is now a summary." if event else "There is nothing to compact."
    )
    await journal.write(lambda page: _finish(page, item, event, start, reply))


def _finish(page: Page, item: Item, event: Compacted | None, checkpoint: int, reply: str) -> None:
    if event:
        stamped = page.append(item, event)
        log.set_checkpoint(page.tx, page.actor, page.entity, stamped.owner, stamped.conversation, checkpoint)
    end = TurnEnded(status="done", reply=reply, usage=event.usage if event else Usage())
    inbox.finish(page.tx, item.number, page.append(item, end))
