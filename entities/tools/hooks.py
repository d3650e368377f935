"""The hooks that the core calls, and what they are given. docs/internals/capabilities.md says when each runs.

A hook that is given a transaction is a plain function, and its writes commit with that transaction.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from entities.base.attachments import Attachment
from entities.base.events import Event
from entities.base.messages import Model
from entities.base.origin import Origin
from entities.config.declaration import Declaration, ModelServer
from entities.services.hook import Hook
from entities.services.site import Services
from entities.services.writer import FencedTx, FencedWriter
from entities.store.database import Tx
from entities.store.inbox import Item
from entities.tools.tool import Context


@dataclass(frozen=True, slots=True)
class ModelUse:
    """One turn's use of one model server."""

    ctx: Context
    writer: FencedWriter
    item: Item
    server: ModelServer


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with an Entity's declaration."""

    entity: str
    path: tuple[str, ...]
    text: str
    is_warning: bool = False


@dataclass(frozen=True, slots=True)
class Reason:
    """Why an Entity is silent, and what to do about it."""

    code: str
    text: str


@dataclass(frozen=True, slots=True)
class Revocation:
    """Some people may have lost their access, to `only` this Entity or to any."""

    tx: Tx
    now: float
    only: str | None
    entities: Sequence[str]
    """Those with such a person's work or timers in an inbox."""
    has_lapsed: Callable[[str, Origin], bool]


class Eraser(Protocol):
    def text(self, text: str) -> str: ...

    def record(self, record: dict[str, Any]) -> dict[str, Any]: ...


# For the capabilities that are active for an Entity.
INSTRUCTIONS = Hook[Callable[[Context], Awaitable[str | Mapping[str, str] | None]]]("instructions")
WRAP_MODEL = Hook[Callable[[ModelUse, Model], Model]]("wrap_model")
ON_EVENT = Hook[Callable[[FencedTx, Item, Event, Declaration], None]]("on_event", only_logs=True)
READ_FILE = Hook[Callable[[Services, Declaration, Attachment, bytes], Awaitable[str | None]]]("read_file")
VALIDATE_FLEET = Hook[Callable[[Sequence[Declaration]], Iterable[Problem]]]("validate_fleet")

# For the capability whose manifest lists the kind of item, or of person.
ON_ITEM = Hook[Callable[[FencedWriter, Item], Awaitable[None]]]("on_item")
HAS_LAPSED = Hook[Callable[[Tx, str, Origin], bool]]("has_lapsed")

# For all that list them.
VALIDATE = Hook[Callable[[Declaration], Iterable[Problem]]]("validate")
ON_CHANGE = Hook[Callable[[Tx, Sequence[str] | None], None]]("on_change")
ON_PURCHASE = Hook[Callable[[Tx, Context, str, int, float | None], None]]("on_purchase")
ON_FORGET = Hook[Callable[[Tx, Path, str, Collection[str] | None, Eraser], None]]("on_forget")
ON_LINK = Hook[Callable[[Tx, str, str], None]]("on_link")
ON_PAUSE = Hook[Callable[[Tx, str | None, bool, float], Mapping[str, str] | None]]("on_pause", only_logs=True)
ON_REVOKE = Hook[Callable[[Revocation], Iterable[str] | None]]("on_revoke", only_logs=True)
DIAGNOSE = Hook[Callable[[Tx, Declaration, float], Iterable[Reason] | None]]("diagnose", only_logs=True)
ON_FLEET_START = Hook[Callable[[Services], Awaitable[None]]]("on_fleet_start", only_logs=True)
ON_FLEET_STOP = Hook[Callable[[Services], Awaitable[None]]]("on_fleet_stop", only_logs=True)
ON_SWEEP = Hook[Callable[[Services], Awaitable[None]]]("on_sweep", only_logs=True)


async def pay(ctx: Context, model: str, tokens: int, usd: float | None = None) -> None:
    """Call before buying something, such as a picture. It raises `ToolError` if a limit forbids that."""

    def charge(tx: Tx) -> None:
        for on_purchase in ON_PURCHASE.every():
            on_purchase(tx, ctx, model, tokens, usd)

    await ctx.site.store.write(charge)
