"""A family is the tools that one grant turns on, with their settings and gate rules."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, Literal

from entities.config.declaration import Declaration, Settings
from entities.config.secrets import Secrets
from entities.config.section import Section, Switch
from entities.tools import families
from entities.tools.tool import Result, Tool

if TYPE_CHECKING:
    from entities.events import Said, TurnEnded
    from entities.journal import Page
    from entities.store.database import Tx
    from entities.store.inbox import Item
    from entities.tools.context import Context
    from entities.turn.progress import Progress

ALWAYS = "always"
"""The family that needs no grant."""

BUNDLES = {"sandbox": ("files", "shell", "code")}
"""Grants that stand for several families."""


@dataclass(frozen=True, slots=True)
class Offer:
    """What a family adds to one turn."""

    tools: Sequence[Tool[Any]] = ()
    prompt: str | None = None
    """For the system prompt. It may change only with the Entity's declaration or grants."""
    grants: Mapping[str, Sequence[str]] | None = None
    """For each tool, the grants that each suffice to call it. Default: any grant of the family."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What changes from turn to turn, by title. An empty one withdraws what was said under its title."""
    doubt: str | None = None
    """Set if it holds words from a lower role that can't be marked as such. It says whose."""


@dataclass(frozen=True, slots=True)
class Family:
    summary: str
    tools: Sequence[Tool[Any]] = ()
    switch: type[Switch] | None = None
    sections: Sequence[type[Section]] = ()
    """Its other settings. Several families may list the same section."""
    targeted: bool = False
    """Its grants name a target, as in `skill:release-notes`."""
    offer: Callable[["Context", Sequence[str]], Awaitable[Offer]] | None = None
    """Called with the granted targets as a turn starts, for tools and prompt text that are not fixed."""
    in_order: bool | Literal["all"] = False
    """Its calls that change something run alone, after the reply's earlier calls and before its later ones.

    Those that are `repeatable` count as reads, unless this is "all".
    """
    changing: bool = False
    """Its offer is asked for again before each model call. Its tools come last, so they take no other's name."""
    extra: str | None = None
    """The package's extra that it needs, which `make up` installs."""
    lacks: Callable[[Declaration, Secrets], str | None] | None = None
    """The missing extra or back end, and how to get it."""
    after: Callable[["Context", Tool[Any], Any, Result], Awaitable[Result]] | None = None
    """May add to the result of any tool, given that tool and its arguments."""
    parting: Callable[["Context", "Progress", str], Awaitable["Said | None"]] | None = None
    """May add to a turn's answer, given its text. The two are committed together, as the turn ends."""
    keywords: Sequence[str] = ()
    """Mark it as heavy: on a diet, a conversation lists its tools only if its first message holds one."""

    on_timer: Callable[["Page", "Item", Declaration], None] | None = None
    """Runs in the transaction that ends one of its timers, so it takes effect exactly once."""
    on_end: Callable[["Page", "Item", "TurnEnded", Declaration], None] | None = None
    """Runs in the transaction that ends a turn, if the family is granted and enabled or the message names it."""
    on_postponed: Callable[["Page", "Item"], None] | None = None
    """Runs in the transaction that puts off a turn whose message names the family, as for want of budget."""
    on_change: Callable[["Tx", Sequence[str] | None], None] | None = None
    """Runs in the transaction that changes the declarations or grants of these Entities, or with None of any."""

    def enabled(self, settings: Settings) -> bool:
        return self.switch is None or settings.section(self.switch).enabled


def family_names() -> list[str]:
    """The `families` folder is the table. Listing it imports nothing."""
    return sorted(module.name for module in iter_modules(families.__path__))


def load_family(name: str) -> Family:
    family: Family = import_module(f"{families.__name__}.{name}").FAMILY
    return family


def families_of(grant: str) -> tuple[str, ...]:
    return BUNDLES.get(grant) or (grant.partition(":")[0],)
