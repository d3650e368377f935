"""What goes to a model and comes back, in no provider's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from entities.base.tool_schemas import lean


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: str
    """Base64."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON at all."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """All of the prompt, cached parts included."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True, slots=True)
class _Serialised:
    wire: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)
    """This message in each provider's format. It is sent with every later request but encoded once."""


@dataclass(frozen=True, slots=True)
class UserMessage(_Serialised):
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class AssistantMessage(_Serialised):
    text: str
    calls: tuple[ToolCall, ...] = ()
    opaque: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the provider wants back with this message, such as reasoning and its signatures."""


@dataclass(frozen=True, slots=True)
class ToolMessage(_Serialised):
    call_id: str
    name: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


Message = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True)
class ToolSpec(_Serialised):
    name: str
    description: str
    parameters: Mapping[str, Any]
    schema: Mapping[str, Any] = field(init=False, repr=False, compare=False)
    """What a model is sent of `parameters`."""
    tokens: int = field(init=False, repr=False, compare=False)
    """A rough count of what it adds to a request."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "schema", lean(self.parameters))
        object.__setattr__(self, "tokens", len(f"{self.name}{self.description}{self.schema}") // 4)


class Attempts(Protocol):
    """Follows a call's attempts, each of which a provider may bill."""

    def accepted(self) -> None:
        """The server has begun to answer."""

    async def again(self, status: int | None, wait: float) -> None:
        """The attempt failed. Return when the next may start, which is no sooner than `wait` seconds."""


Memo = dict[str, Any]
"""Where a provider keeps its work on one conversation's messages, so that the next request adds only the new."""


@dataclass(frozen=True, slots=True)
class Output:
    """The reply is to be JSON that fits this schema. The messages say so too, so a provider may pass over it."""

    schema: Mapping[str, Any]
    is_due: bool
    """No tool is needed now. Many servers can hold a reply to a schema only if it can't be a call."""
    refused_by: set[str]
    """The models that would not take the schema. A turn's requests share it."""


@dataclass(frozen=True, slots=True)
class Request:
    system: Sequence[str]
    """The prompt's layers, the most stable first."""
    messages: Sequence[Message]
    """Starts with a user message, and each call is followed by its result. Roles need not alternate."""
    tools: Sequence[ToolSpec] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    effort: str | None = None
    output: Output | None = None
    has_fallback: bool = False
    """Another model is tried if this one fails, so it is not waited for."""
    attempts: Attempts | None = None
    memo: Memo = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Reply:
    message: AssistantMessage
    usage: Usage
    model: str
    stop: Literal["end", "length", "refusal"] = "end"
    refusal: str = ""
    """The reason that was given for one."""


class TextSink(Protocol):
    def delta(self, text: str) -> None: ...

    def reset(self) -> None:
        """The call starts over, and the text so far is void."""

    def status(self, text: str) -> None:
        """What the call is doing while it has no text to show."""


class ModelError(Exception):
    """The call failed, retries included. The message is for people, and holds no key."""


class Unavailable(ModelError):
    """The server is down or busy, and the same request may succeed later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RequestRejected(ModelError):
    """The server refused what the messages hold, and would refuse it again."""


class ContextOverflow(ModelError):
    """The request is larger than the model's context."""


class Postponed(Exception):
    """The call was not made and can't be yet. The turn waits in the inbox, and its Entity may sleep."""

    def __init__(self, until: float) -> None:
        self.until = until


class Model(Protocol):
    async def complete(self, request: Request, sink: TextSink) -> Reply:
        """Stream one reply, whose calls have unique ids, or raise `ModelError`. Cancelling hangs up."""
