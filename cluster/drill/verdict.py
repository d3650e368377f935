"""What went wrong, judged by what the clients received and what the tool's server witnessed."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cluster.drill.clients import Record, SeenEvent
from cluster.drill.plan import expected_reply


@dataclass(slots=True)
class Findings:
    """Each list is empty after a good drill."""

    messages_lost: list[str] = field(default_factory=list)
    messages_doubled: list[str] = field(default_factory=list)
    effects_lost: list[str] = field(default_factory=list)
    effects_doubled: list[str] = field(default_factory=list)
    stale_writes: list[str] = field(default_factory=list)


def is_answered(record: Record) -> bool:
    return record.status == "done" and record.reply == expected_reply(record.message.id)


def judge(
    records: Sequence[Record],
    transcripts: Mapping[str, Sequence[SeenEvent]],
    charges: Mapping[str, int],
    receipts: Collection[str],
    *,
    faulted: bool,
) -> Findings:
    """After a fault a tool may be reported to the model as failed, and need not have run. Otherwise it must."""
    found = Findings()
    logged = Counter((entity, line.turn, line.type) for entity, log in transcripts.items() for line in log)
    for record in records:
        message = record.message
        name = f"{message.id} to {message.entity}"
        begun, replies, ended = (
            logged[message.entity, message.id, type] for type in ("message", "assistant", "turn_ended")
        )
        if not is_answered(record):
            found.messages_lost.append(f"{name}: {record.status}, {record.error or repr(record.reply)}")
        elif not ended:
            found.messages_lost.append(f"{name}: answered, but missing from the conversation afterwards")
        if begun > 1 or ended > 1 or replies > 1 + message.uses_tool:
            found.messages_doubled.append(f"{name}: begun {begun}, {replies} replies, ended {ended}")

        ran = charges.get(message.id, 0)
        if ran > message.uses_tool:
            found.effects_doubled.append(f"{name}: the tool ran {ran} times")
        elif message.uses_tool and not ran and (message.id in receipts or not faulted):
            found.effects_lost.append(f"{name}: the tool never ran")

    for entity, log in transcripts.items():
        newest = 0
        for line in log:
            if line.epoch < newest:
                found.stale_writes.append(
                    f"{entity}: epoch {line.epoch} wrote event {line.seq} after {newest}"
                )
            newest = max(newest, line.epoch)
    return found
