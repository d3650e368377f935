"""A family is the tools that one grant turns on, with their settings and gate rules."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

from entities.base.events import Said, TurnEnded
from entities.base.manifests import registry
from entities.base.secrets import Secrets
from entities.config.declaration import Declaration, Settings
from entities.config.section import Section, Switch
from entities.services.progress import Progress
from entities.services.writer import FencedTx
from entities.store.inbox import Item
from entities.tools.tool import Context, Result, Tool

ALWAYS = "always"
"""The family that needs no grant."""
CALLER = "caller"
"""Stands as the family of the tools that came with the message. They need none either."""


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
class Finding:
    """What a capability's `checks.check` learnt of a family, beyond what `Family.lacks` reads from settings."""

    status: Literal["partly", "unchecked", "lacking"]
    text: str


@dataclass(frozen=True, slots=True)
class Family:
    summary: str
    tools: Sequence[Tool[Any]] = ()
    switch: type[Switch] | None = None
    sections: Sequence[type[Section]] = ()
    """Its other settings. Several families may list the same section."""
    targeted: bool = False
    """Its grants name a target, as in `skill:release-notes`."""
    offer: Callable[[Context, Sequence[str]], Awaitable[Offer]] | None = None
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
    after_tool: Callable[[Context, Tool[Any], Any, Result], Awaitable[Result]] | None = None
    """May add to the result of any tool, given that tool and its arguments."""
    before_reply: Callable[[Context, Progress, str], Awaitable[Said | None]] | None = None
    """May add to a turn's answer, given its text. The two are committed together, as the turn ends."""
    keywords: Sequence[str] = ()
    """Mark it as heavy: with `capability_diet`, a conversation lists its tools only if its first message holds one."""

    on_timer: Callable[[FencedTx, Item, Declaration], None] | None = None
    """Runs in the transaction that ends one of its timers, so it takes effect exactly once."""
    on_end: Callable[[FencedTx, Item, TurnEnded, Declaration], None] | None = None
    """Runs in the transaction that ends a turn, if the family is granted and enabled or the message names it."""
    on_postponed: Callable[[FencedTx, Item], None] | None = None
    """Runs in the transaction that puts off a turn whose message names the family, as for want of budget."""

    def enabled(self, settings: Settings) -> bool:
        return self.switch is None or settings.section(self.switch).enabled


@dataclass(frozen=True, slots=True)
class Slot:
    tool: Tool[Any]
    family: str
    grants: Sequence[str] | None
    """Those that each suffice for it, where not every grant of its family does."""

    def granted_by(self, grant: str) -> bool:
        return grant in self.grants if self.grants is not None else self.family in families_of(grant)

    def is_granted(self, grants: Collection[str]) -> bool:
        return self.family in (ALWAYS, CALLER) or any(map(self.granted_by, grants))


def family_names() -> list[str]:
    return sorted([ALWAYS, *registry().families])


def load_family(name: str) -> Family:
    owner = registry().families.get(name) if name != ALWAYS else None
    family: Family = (owner.load(f"tools.{name}") if owner else import_module(f"{__package__}.{name}")).FAMILY
    return family


def load_families(names: Iterable[str]) -> dict[str, Family]:
    """Those of them that are installed."""
    return {name: load_family(name) for name in names if name == ALWAYS or name in registry().families}


def families_of(grant: str) -> tuple[str, ...]:
    return registry().bundles.get(grant) or (grant.partition(":")[0],)
