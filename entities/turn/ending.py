"""How a turn ends, whatever state it is in."""

from collections.abc import Sequence
from dataclasses import replace

from entities.base.events import Ending, Replied, Said, ToolFinished, TurnEnded
from entities.services.writer import FencedTx, FencedWriter
from entities.store import approvals, caller_calls, inbox
from entities.store.inbox import Item
from entities.turn.faults import CUT


async def end_turn(
    writer: FencedWriter,
    item: Item,
    status: Ending,
    error: str | None = None,
    *,
    last: Replied | None = None,
    additions: Sequence[Said] = (),
    withheld: bool = False,
    keeps_message: bool = False,
    truncated: bool = False,
    is_data: bool = False,
) -> None:
    """In one transaction: the `last` reply, its `additions`, a result for each call that has none, and the outcome."""
    history = await writer.history(item)

    def close(fenced: FencedTx) -> None:
        if not inbox.is_open(fenced.tx, item.number):
            return  # a cancellation came just as the turn was ending by itself
        end = TurnEnded(
            status=status, error=error, withheld=withheld, keeps_message=keeps_message, truncated=truncated
        )
        if (progress := history.progress) and progress.received.turn == item.id:
            said, usage = list(progress.said), progress.usage
            if last:
                fenced.append(item, last)
                said += [last.text] if last.text.strip() else []
                usage += last.usage
            for added in (*additions, *[Said(text=CUT)] * truncated):
                fenced.append(item, added)
            said += [CUT] * truncated
            for state in progress.open_calls:
                fate = (
                    "was stopped, so its outcome is unknown"
                    if state.started or state.requested
                    else "has no result"
                )
                text = (
                    f"The turn {'was cancelled' if status == 'cancelled' else 'ended'}, and this call {fate}."
                )
                fenced.append(
                    item, ToolFinished(call_id=state.call.id, tool=state.call.name, text=text, is_error=True)
                )
                approvals.withdraw(fenced.tx, item.number)
                caller_calls.withdraw(fenced.tx, item.number)
            reply = last.text if last and is_data else "\n\n".join(said)
            end = replace(end, reply=reply, usage=usage, is_data=is_data)
        inbox.finish(fenced.tx, item.number, fenced.append(item, end))

    await writer.write(close, 1 + bool(last and history.progress))


async def cancel_turn(writer: FencedWriter, item: Item, said: str) -> None:
    """What had been `said` of a reply stays, unless the whole reply was stored just then."""
    progress = (await writer.history(item)).progress
    is_kept = said.strip() and progress and not progress.open_calls
    if progress and progress.said and progress.said[-1].strip().startswith(said.strip()):
        is_kept = False
    await end_turn(writer, item, "cancelled", last=Replied(text=said) if is_kept else None)
