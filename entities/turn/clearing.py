"""Clearing or compacting a conversation on request. The log itself stays whole."""

from entities.base.events import Compacted, TurnEnded
from entities.base.messages import Model, ModelError, Postponed, Usage
from entities.services.writer import FencedTx, FencedWriter
from entities.store import inbox, log
from entities.store.inbox import Item
from entities.turn import compaction


async def reset(writer: FencedWriter, item: Item) -> None:
    def clear(fenced: FencedTx) -> None:
        cleared = Compacted(summary="", keep_from=fenced.seq + 1)
        _finish(fenced, item, cleared, cleared.keep_from, "This conversation starts afresh.")

    await writer.write(clear)


async def compact(writer: FencedWriter, item: Item, model: Model, room_tokens: int) -> None:
    history = await writer.history(item)
    try:
        event = await compaction.compact(history, model, room_tokens)
    except Postponed:
        raise ModelError("The budget allows no summary just now, so nothing was compacted.") from None
    start = history.checkpoint(event.keep_from) if event else 0
    reply = (
        "The older part of this conversation is now a summary." if event else "There is nothing to compact."
    )
    await writer.write(lambda fenced: _finish(fenced, item, event, start, reply))


def _finish(fenced: FencedTx, item: Item, event: Compacted | None, checkpoint: int, reply: str) -> None:
    if event:
        stamped = fenced.append(item, event)
        log.set_checkpoint(
            fenced.tx, fenced.actor, fenced.entity, stamped.owner, stamped.conversation, checkpoint
        )
    end = TurnEnded(status="done", reply=reply, usage=event.usage if event else Usage())
    inbox.finish(fenced.tx, item.number, fenced.append(item, end))
