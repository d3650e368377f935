"""The events of an Entity's log. One typed stream feeds the model's context and every surface."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter

from entities.base.attachments import Attachment
from entities.base.messages import Image, ToolCall, Usage

Ending = Literal["done", "failed", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Stamped:
    """The writer fills these in."""

    seq: int = 0
    epoch: int = 0
    """Of the activation that wrote it. Along a log it never falls."""
    at: float = 0
    owner: str = ""
    conversation: str = ""
    turn: str = ""
    """The id of the message that began the turn."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Received(Stamped):
    """A turn began with this message."""

    type: Literal["message"] = "message"
    text: str
    person: str
    name: str | None = None
    images: tuple[Image, ...] = ()
    context: str | None = None
    files: tuple[Attachment, ...] = ()
    role: str = ""
    stamp: str = ""
    """The date, time, zone and speaker, as the model reads them after the text."""
    revision: int = 0
    """Of the Entity's declaration and grants, as the turn began."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefed(Stamped):
    """The model was given these notes, by title. An empty one withdraws the last. Only Operators are shown this."""

    type: Literal["briefing"] = "briefing"
    notes: dict[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Delayed(Stamped):
    """No model answers. The turn is tried again until `until`."""

    type: Literal["delayed"] = "delayed"
    reason: str
    until: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Replied(Stamped):
    """One whole reply of the model: what it said, and the calls it asked for."""

    type: Literal["assistant"] = "assistant"
    text: str
    calls: tuple[ToolCall, ...] = ()
    opaque: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolStarted(Stamped):
    """A call that is not safe to repeat passed the gates and is about to run."""

    type: Literal["tool_started"] = "tool_started"
    call_id: str
    tool: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolFinished(Stamped):
    """The one result of a call, as the model reads it."""

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    tool: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False
    ends_turn: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRefused(Stamped):
    """The audit record of a call that a gate stopped."""

    type: Literal["refusal"] = "refusal"
    call_id: str
    tool: str
    gate: str
    reason: str
    person: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalAsked(Stamped):
    """A call waits for an Operator's decision."""

    type: Literal["approval_asked"] = "approval_asked"
    approval: str
    call_id: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    expires_at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalDecided(Stamped):
    """The turn took note of the decision."""

    type: Literal["approval_decided"] = "approval_decided"
    approval: str
    call_id: str
    decision: Literal["approved", "denied", "expired"]
    by: str | None = None


@dataclass(frozen=True, slots=True)
class CallerCall:
    id: str
    """Its result is sent under this. It is the same however often the call is shown."""
    name: str
    arguments: dict[str, Any]
    caller: dict[str, str]
    """Who asks, as every tool is told."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolsRequested(Stamped):
    """These calls of the caller's own tools passed the gates, and the turn waits for their results."""

    type: Literal["tools_requested"] = "tools_requested"
    calls: tuple[CallerCall, ...]
    expires_at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Said(Stamped):
    """Text for the person that a tool sent in mid-turn."""

    type: Literal["said"] = "said"
    text: str
    files: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Noticed(Stamped):
    """Text delivered to the conversation outside any turn."""

    type: Literal["notice"] = "notice"
    text: str
    files: tuple[Attachment, ...] = ()
    markdown: bool = False
    """The model wrote it, as Markdown. Any other notice, such as a reminder, is shown character for character."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Compacted(Stamped):
    """From here on the model reads `summary` in place of the events before `keep_from`."""

    type: Literal["compacted"] = "compacted"
    summary: str
    keep_from: int
    model: str = ""
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, slots=True, kw_only=True)
class Inherited(Stamped):
    """One passage of the history that a resumed conversation begins with. Nothing in it happened here."""

    type: Literal["inherited"] = "inherited"
    role: Literal["user", "assistant", "note"]
    text: str
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    opaque: dict[str, Any] = field(default_factory=dict)
    results: tuple[ToolFinished, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnEnded(Stamped):
    """The last event of a turn. With `withheld`, later requests leave out what the turn held."""

    type: Literal["turn_ended"] = "turn_ended"
    status: Ending
    reply: str = ""
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    withheld: bool = False
    keeps_message: bool = False
    """Although the turn is withheld, the person's message stays."""
    truncated: bool = False
    """The reply met the model's output limit."""
    is_data: bool = False
    """The reply is JSON that fits the message's `response_format`."""


Event = (
    Received
    | Briefed
    | Delayed
    | Replied
    | ToolStarted
    | ToolFinished
    | CallRefused
    | ApprovalAsked
    | ApprovalDecided
    | ToolsRequested
    | Said
    | Noticed
    | Compacted
    | Inherited
    | TurnEnded
)
TYPES: tuple[str, ...] = tuple(kind.__dataclass_fields__["type"].default for kind in get_args(Event))
AnyEvent = Annotated[Event, Field(discriminator="type")]
_ADAPTER: TypeAdapter[Event] = TypeAdapter(AnyEvent)


def to_json(value: Any) -> str:
    """JSON that both stores accept: NUL is escaped, and a lone surrogate becomes `?`."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def encode(event: Event) -> str:
    return to_json(_ADAPTER.dump_python(event))


def decode(body: str) -> Event:
    return _ADAPTER.validate_python(json.loads(body))
