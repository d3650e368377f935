"""Clearing or compacting a conversation on request. The log itself stays whole."""

from entities.base.events import Compacted, TurnEnded
from entities.base.messages import Model, ModelError, Postponed, Usage
from entities.services.history import History
from entities.services.writer import FencedTx, FencedWriter
from entities.store import inbox, log
from entities.store.inbox import Item
from entities.turn import compaction

MOST_CONTEXTS = 3
DROPPED = "\n[Some older messages are left out.]"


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


async def end_silent(writer: FencedWriter, item: Item, history: History, room_tokens: int) -> None:
    """End a message that wants no reply. No model sums these up, so past what a summary could take the oldest go."""
    dropped = None
    if history.tokens > MOST_CONTEXTS * room_tokens:
        kept = history.passages[compaction.split(history, (MOST_CONTEXTS - 1) * room_tokens) :]
        summary = (history.summary.text if history.summary else "").removesuffix(DROPPED) + DROPPED
        dropped = Compacted(summary=summary, keep_from=kept[0].seq)
    start = history.checkpoint(dropped.keep_from) if dropped else 0
    await writer.write(lambda fenced: _finish(fenced, item, dropped, start, ""))


def _finish(fenced: FencedTx, item: Item, event: Compacted | None, checkpoint: int, reply: str) -> None:
    if not inbox.is_open(fenced.tx, item.number):
        return
    if event:
        stamped = fenced.append(item, event)
        log.set_checkpoint(
            fenced.tx, fenced.actor, fenced.entity, stamped.owner, stamped.conversation, checkpoint
        )
    end = TurnEnded(status="done", reply=reply, usage=event.usage if event else Usage())
    inbox.finish(fenced.tx, item.number, fenced.append(item, end))
