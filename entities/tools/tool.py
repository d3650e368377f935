"""What a tool is, what it is given, and what it can answer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import cleandoc
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import GenerateJsonSchema

from entities.base.attachments import Attachment
from entities.base.messages import Image, Message, ToolSpec
from entities.base.origin import Origin
from entities.config.declaration import Declaration
from entities.gates.redaction import Redactor
from entities.services.site import Services
from entities.store.database import Tx

log = logging.getLogger(__name__)

CLOSE_SECONDS = 60.0

A = TypeVar("A")
M = TypeVar("M", bound="Arguments")


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Resource(Protocol):
    @property
    def busy(self) -> bool:
        """True while it has work of its own, such as a live child process. That keeps the actor awake."""

    async def close(self) -> None: ...


R = TypeVar("R", bound=Resource)


class Resources:
    """What tools keep between calls. It lasts until the actor sleeps."""

    def __init__(self) -> None:
        self._held: dict[object, Resource] = {}

    def get(self, key: object, make: Callable[[], R]) -> R:
        if key not in self._held:
            self._held[key] = make()
        return cast(R, self._held[key])

    @property
    def busy(self) -> bool:
        return any(resource.busy for resource in self._held.values())

    async def close(self) -> None:
        """One that fails or hangs keeps no other open."""
        held, self._held = self._held, {}
        closing = (asyncio.wait_for(resource.close(), CLOSE_SECONDS) for resource in held.values())
        for error in await asyncio.gather(*closing, return_exceptions=True):
            if error:
                log.error("a tool's resource did not close", exc_info=error)


@dataclass(frozen=True, slots=True)
class Context:
    site: Services
    entity: Declaration
    origin: Origin
    actor: str
    epoch: int
    resources: Resources = field(default_factory=Resources)
    redactor: Redactor = field(default_factory=Redactor)
    tools: Sequence["Tool[Any]"] = ()
    """Every tool that the caller may use."""
    messages: Sequence[Message] = ()
    """The conversation as the model last saw it."""
    message: str | None = None
    """The text that this turn answers. None if there is no model to tell anything."""
    turn: str = ""
    """The id of the message that this call is for."""
    background: bool = False
    doubt: str | None = None
    """Whose unmarked words the model reads, if they are from a lower role. Then host tools ask first."""
    unasked: bool = False
    """The call would have waited for approval, were its tool not in `approval.trusted`. It gets nothing private."""
    call_key: str = ""
    """Unique to this call in this fleet, and the same when the call is repeated after a crash."""
    call_id: str = ""
    """Like `call_key`, but for other programs: it is unique among all fleets."""
    files: Mapping[str, Attachment] = field(default_factory=dict)
    """The latest that were attached in this conversation, by name."""
    working_folder: str = ""
    """Where in the workspace paths and commands start, if not at its top."""

    @property
    def caller(self) -> dict[str, str]:
        """Who asks, for a tool that runs elsewhere. None of it comes from the model."""
        origin = self.origin
        who = {"person": origin.person, "role": origin.role, "conversation": origin.conversation}
        return {"entity": self.entity.id, **who, "call_id": self.call_id}

    @property
    def folder(self) -> Path:
        return self.site.home.folder(self.entity.id)


@dataclass(frozen=True, slots=True)
class Result:
    content: str | Mapping[str, Any]
    """What the model reads. See `results.as_text` for a mapping."""
    images: tuple[Image, ...] = ()
    is_error: bool = False
    said: str | None = None
    """Text for the person, delivered at once."""
    ends_turn: bool = False
    files: tuple[Attachment, ...] = ()
    """Files for the person, from `attachments.keep`. They are delivered with `said`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What the text says, for code to read, such as a command's `exit_code`."""


Answer = Result | str | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Commit:
    """Returned by a tool whose effect is in the store, which then commits in one transaction with its result."""

    effect: Callable[[Tx], Answer]
    nudge: str | None = None
    """An actor whose inbox the effect adds to."""


@dataclass(frozen=True, slots=True)
class Tool(Generic[A]):
    spec: ToolSpec
    parse: Callable[[dict[str, Any]], A]
    """Raises `ValueError`, such as pydantic's, on bad arguments."""
    run: Callable[[Context, A], Awaitable[Answer | Commit]]
    repeatable: bool = False
    """Safe to run again when a crash left its outcome unknown. True of readers, and of `Commit` tools."""
    on_host: bool = False
    """Acts on the host, so it needs approval when anyone but an Operator or a member asked."""
    untrusted: bool = False
    """Its result comes from outside."""
    waits: Callable[[A], bool] | None = None
    """Whether this call blocks until something changes, which exempts it from the retry guard."""
    gate: Callable[[Context, A], str | None] | None = None
    """The family's security rules. Raises `Refused`, or returns why this call always needs approval."""
    subject: Callable[[A], str | Sequence[str]] | None = None
    """What a `tool:pattern` in `requires_approval` is matched against. Default: each text argument."""
    harmless: Callable[[A], bool] | None = None
    """Whether this call changes nothing, so that in `requires_approval` only a `tool:pattern` holds it."""
    instant: bool = False
    """Repeatable, waits for nothing and reads no `call_key`, so its result can share the commit of the reply."""

    @property
    def name(self) -> str:
        return self.spec.name


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def tool(
    arguments: type[M],
    *,
    repeatable: bool = False,
    instant: bool = False,
    on_host: bool = False,
    untrusted: bool = False,
    waits: Callable[[M], bool] | None = None,
    gate: Callable[[Context, M], str | None] | None = None,
    subject: Callable[[M], str | Sequence[str]] | None = None,
) -> Callable[[Callable[[Context, M], Awaitable[Answer | Commit]]], Tool[M]]:
    """Make a tool of a function, named as it is and described by its docstring."""

    def build(run: Callable[[Context, M], Awaitable[Answer | Commit]]) -> Tool[M]:
        schema = arguments.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        spec = ToolSpec(run.__name__, " ".join(cleandoc(run.__doc__ or "").split()), schema)
        parse, repeats = arguments.model_validate, repeatable or instant
        return Tool(spec, parse, run, repeats, on_host, untrusted, waits, gate, subject, instant=instant)

    return build
