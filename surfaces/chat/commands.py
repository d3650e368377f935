"""The commands. None needs the model, so all work while an Entity is paused, busy or over its budget."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from entities.base.manifests import registry
from entities.base.messages import ToolSpec
from entities.base.origin import Origin
from entities.base.times import spell
from entities.capabilities.chats.address import Address
from entities.config.declaration import Declaration
from entities.config.timezone import known_zone, zone
from entities.runtime import diagnosis, pausing
from entities.services.site import Services, Unreachable
from entities.services.writer import FencedTx
from entities.store import actors, inbox, people
from entities.store.declarations import load_declaration, no_such_entity
from surfaces.chat.bot_health import one_line

TOOLS_WAIT_SECONDS = 20.0
MAX_LISTED = 15


class HasTools(Protocol):
    async def tools(self, origin: Origin) -> list[ToolSpec]: ...


@dataclass(frozen=True, slots=True)
class Asked:
    entity: str
    origin: Origin
    id: str
    argument: str

    @property
    def actor(self) -> str:
        return actors.entity_actor(self.entity)

    @property
    def by_operator(self) -> bool:
        return self.origin.role == "operator"

    def declaration(self, fenced: FencedTx) -> Declaration:
        if (declaration := load_declaration(fenced.tx, self.entity)) is None:
            raise no_such_entity(self.entity)
        return declaration


@dataclass(frozen=True, slots=True)
class Command:
    summary: str
    act: Callable[[Asked, FencedTx], str] | None = None
    """Runs in the transaction that takes the update, and returns the answer."""
    look_up: Callable[[Asked, Services], Awaitable[str]] | None = None
    """In place of `act`, for an answer that is not in the store."""
    for_operators: bool = False

    async def prepare(self, asked: Asked, site: Services) -> Callable[[FencedTx], str]:
        if self.for_operators and not asked.by_operator:
            return lambda _: "Only an operator can do that."
        if self.act:
            return partial(self.act, asked)
        assert self.look_up
        answer = await self.look_up(asked, site)
        return lambda _: answer


def named_in(text: str) -> Command | None:
    """Any other text that starts with a slash, such as a path, is for the model."""
    name = found[1].lower() if (found := re.match(r"/(\w+)(?:@\w+)?(?!\S)", text)) else ""
    return COMMANDS.get("help" if name == "start" else name)


async def _tools(asked: Asked, site: Services) -> str:
    try:
        async with asyncio.timeout(TOOLS_WAIT_SECONDS):
            specs = await site.fleet.actor(asked.actor, HasTools).tools(asked.origin)
    except (Unreachable, TimeoutError):
        return "The Entity did not wake in time. Try again."
    return f"{len(specs)} tools: " + ", ".join(f"`{spec.name}`" for spec in specs)


def _status(asked: Asked, fenced: FencedTx) -> str:
    """The reasons speak of other people's conversations, so only an operator reads them, and not in a group."""
    row = actors.find(fenced.tx, asked.actor)
    state = "awake" if row and row["awake"] else "asleep"
    lines = [
        f"{asked.declaration(fenced).name} is {'paused' if inbox.is_paused(fenced.tx, asked.entity) else state}."
    ]
    lines.append(f"Unanswered messages here: {len(_open_turns(asked, fenced))}.")
    if asked.by_operator and not asked.origin.room:
        lines += [f"- {reason.text}" for reason in diagnosis.reasons(fenced.tx, asked.entity, fenced.now)]
    return "\n".join(lines)


def _goals(asked: Asked, fenced: FencedTx) -> str:
    from entities.capabilities.goals import orders, rows

    lines = [
        f"`{goal.task_id[:8]}` {goal.status}, phase {goal.phase}: {_verbatim(goal.objective, 120)}"
        for goal in reversed(rows.headings(fenced.tx, asked.entity, limit=1000))
        if asked.origin.room in (None, goal.origin.room) and orders.may_see(asked.origin, goal)
    ]
    return _listed(lines, "There are no goals.")


def _routines(asked: Asked, fenced: FencedTx) -> str:
    from entities.capabilities.time import routines
    from entities.capabilities.time.rights import may_manage

    here = asked.declaration(fenced).zone_of(asked.origin)
    lines = [
        f"{_verbatim(routine.name, 80)} (`{routine.id}`): `{routine.schedule}`, "
        + (f"next {spell(routine.next_at, here)}" if routine.next_at else "off")
        for routine in routines.every(fenced.tx, asked.entity)
        if may_manage(asked.origin, routine.origin)
    ]
    return _listed(lines, "There are no routines.")


def _stop(asked: Asked, fenced: FencedTx) -> str:
    """In a group, only an operator stops other people's."""
    turns = [
        item
        for item in _open_turns(asked, fenced)
        if asked.by_operator or item.origin.person == asked.origin.person
    ]
    for item in turns:
        inbox.cancel(fenced.tx, asked.actor, item.origin.owner, item.id)
        fenced.to_nudge.add(asked.actor)
    return "Stopped." if turns else "There is nothing of yours to stop here."


def _tidy(kind: str, asked: Asked, fenced: FencedTx) -> str:
    """The Entity says when it is done."""
    if asked.origin.room and not asked.by_operator:
        return "In a group, only an operator can do that."
    held_up = _open_turns(asked, fenced) or inbox.is_paused(fenced.tx, asked.entity)
    limit = asked.declaration(fenced).runtime.max_inbox
    inbox.enqueue(fenced.tx, asked.actor, asked.id, kind, {}, asked.origin, now=fenced.now, limit=limit)
    fenced.to_nudge.add(asked.actor)
    return "That waits for its turn. /status says what comes first, and /stop ends it." if held_up else ""


def _whoami(asked: Asked, fenced: FencedTx) -> str:
    origin, role = asked.origin, "an operator" if asked.by_operator else f"a {asked.origin.role}"
    linked = f" This account is linked to {_verbatim(people.name_for(fenced.tx, origin.person), 64)}."
    return (
        f"Your id is `{(origin.account or origin.person).partition(':')[2]}`, and you are {role}."
        f"{linked if origin.account else ''}\n"
        f"This chat is `{Address.parse(origin.address or '').place}`, and `{asked.entity}` answers in it."
    )


def _timezone(asked: Asked, fenced: FencedTx) -> str:
    if not asked.argument:
        current = asked.declaration(fenced).zone_of(asked.origin)
        return f"Your times are in `{current}`. To change that, send `/timezone Europe/Berlin`."
    try:
        name = known_zone(asked.argument)
    except ValueError as error:
        return f"That is {error}"
    people.introduce(fenced.tx, replace(asked.origin, timezone=name))
    return f"It is now {spell(fenced.now, zone(name))} for you."


def _switch(paused: bool, asked: Asked, fenced: FencedTx) -> str:
    switched, concerned = pausing.switch(fenced.tx, asked.entity, paused, fenced.now)
    fenced.to_nudge |= concerned
    name = asked.declaration(fenced).name
    if paused:
        return f"{name} is paused. Messages wait until /resume."
    if switched.paused:
        return "The whole fleet is paused. `populace resume` lets it go on."
    return f"{name} goes on." + " Its paused goals stay paused: /goals lists them." * bool(switched.goals)


def _help(asked: Asked, fenced: FencedTx) -> str:
    usable = {name: one for name, one in COMMANDS.items() if asked.by_operator or not one.for_operators}
    lines = "".join(f"\n/{name}: {command.summary}" for name, command in usable.items())
    return f"This is {asked.declaration(fenced).name}. Just write, or use a command.\n{lines}"


def _open_turns(asked: Asked, fenced: FencedTx) -> list[inbox.Item]:
    found = fenced.tx.all(
        "SELECT * FROM inbox WHERE actor = ? AND owner = ? AND conversation = ? AND due_at IS NOT NULL "
        "AND kind = ? AND cancelling = 0",
        *(asked.actor, asked.origin.owner, asked.origin.conversation, inbox.MESSAGE),
    )
    return [inbox.Item.of(row) for row in found]


def _verbatim(text: str, limit: int) -> str:
    """As code, which no backtick in it can end."""
    marks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{marks} {one_line(text, limit)} {marks}"


def _listed(lines: Sequence[str], if_none: str) -> str:
    more = [f"and {len(lines) - MAX_LISTED} more"] * (len(lines) > MAX_LISTED)
    return "\n".join(f"- {line}" for line in [*lines[:MAX_LISTED], *more]) or if_none


COMMANDS = {
    "tools": Command("List its tools", look_up=_tools),
    "status": Command("See what it is doing, or why it is silent", _status),
    "goals": Command("List coding goals", _goals),
    "routines": Command("List routines", _routines),
    "stop": Command("Stop what it is doing in this chat", _stop),
    "reset": Command("Start this conversation afresh", partial(_tidy, inbox.RESET)),
    "compact": Command("Summarise the older part of this conversation", partial(_tidy, inbox.COMPACT)),
    "whoami": Command("Show your id, your role and this chat's id", _whoami),
    "timezone": Command("Show or set your time zone", _timezone),
    "pause": Command("Pause the Entity (operators)", partial(_switch, True), for_operators=True),
    "resume": Command("Resume the Entity (operators)", partial(_switch, False), for_operators=True),
    "help": Command("List these commands", _help),
}
for _name, _capability in (("goals", "goals"), ("routines", "time")):
    if _capability not in registry().usable:
        del COMMANDS[_name]
