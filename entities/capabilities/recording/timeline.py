"""A recording's events, as the timeline shows them."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from entities.base.events import Stamped, decode
from entities.capabilities.recording.masking import Mask
from entities.capabilities.recording.spans import Recording
from entities.interface import Event, Image, Replied, Tx
from entities.store.database import Database

EVENTS_AT_ONCE = 100

Layer = Literal["sys", "tool", "agent"]

_NAMES: dict[str, tuple[Layer, str]] = {
    "message": ("agent", "user.message"),
    "assistant": ("agent", "model.response"),
    "said": ("agent", "agent.said"),
    "notice": ("agent", "agent.notice"),
    "tool_started": ("tool", "tool.started"),
    "tool_result": ("tool", "tool.result"),
    "refusal": ("tool", "tool.refused"),
    "approval_asked": ("tool", "approval.asked"),
    "approval_decided": ("tool", "approval.decided"),
    "compacted": ("sys", "context.compacted"),
    "inherited": ("sys", "context.inherited"),
    "turn_ended": ("sys", "turn.ended"),
}
_LEFT_OUT = {field.name for field in fields(Stamped)} | {"type", "opaque", "calls", "results", "images"}


@dataclass(frozen=True, slots=True)
class Moment:
    seq: int
    """Of its event. A reply and the calls that it makes share one."""
    timestamp_ns: int
    layer: Layer
    event_type: str
    trace_id: str
    """The turn."""
    owner: str
    conversation: str
    data: dict[str, Any]


def read(tx: Tx, recording: Recording, after: int, limit: int) -> list[Event]:
    sql = "SELECT body FROM events WHERE actor = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
    bodies = tx.column(sql, recording.actor, max(after, recording.after_seq), recording.last_seq, limit)
    return [decode(body) for body in bodies]


async def read_all(store: Database, recording: Recording) -> AsyncIterator[list[Event]]:
    after = 0
    while events := await store.read(read, recording, after, EVENTS_AT_ONCE):
        yield events
        after = events[-1].seq


def moments(events: Iterable[Event], mask: Mask) -> Iterator[Moment]:
    for event in events:
        layer, name = _NAMES.get(event.type, ("sys", event.type))
        stamp, place = (event.seq, int(event.at * 1e9)), (event.turn, event.owner, event.conversation)
        # The counts of tokens have a telling name, and are no secret.
        data = {
            key: value if key == "usage" else mask(value)
            for key, value in asdict(event).items()
            if key not in _LEFT_OUT
        }
        if images := getattr(event, "images", ()):
            data["images"] = described(images)
        yield Moment(*stamp, layer, name, *place, data)
        for call in event.calls if isinstance(event, Replied) else ():
            data = {"call_id": call.id, "tool": call.name, "arguments": mask(call.arguments)}
            yield Moment(*stamp, "tool", "tool.call", *place, data)


def described(images: Iterable[Image]) -> list[dict[str, Any]]:
    """What a picture shows can't be masked, so only its kind and size are given."""
    return [
        {"media_type": image.media_type, "bytes": len(image.data.rstrip("=")) * 3 // 4} for image in images
    ]
