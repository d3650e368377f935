"""Reminders, delivered to the conversation in which they were set."""

import asyncio
import re

from pydantic import Field

from entities.base.times import spell
from entities.capabilities.time import reminders
from entities.capabilities.time.moments import parse_moment
from entities.capabilities.time.reminders import MAX_MESSAGE_CHARS, Reminder
from entities.capabilities.time.rights import may_manage
from entities.capabilities.time.routines import home_of
from entities.interface import (
    Answer,
    Arguments,
    Commit,
    Context,
    Declaration,
    Family,
    FencedTx,
    Item,
    Switch,
    ToolError,
    Tx,
    actors,
    tool,
    words_of,
)
from entities.store.people import name_of


class Reminders(Switch):
    path = "tools.reminders"


class Setting(Arguments):
    message: str = Field(pattern=r"\S", max_length=MAX_MESSAGE_CHARS)
    when: str = Field(description="Their own words for the day and time, copied exactly.")
    target_person: str | None = Field(
        None, max_length=100, description="Only if it is for someone else here."
    )


class Cancelling(Arguments):
    reminder_id: str = Field(description="Its id, or one word of its message.")


def _shown(ctx: Context, reminder: Reminder) -> str:
    due = spell(reminder.due_at, ctx.entity.zone_of(ctx.origin))
    maker = f"; set by {reminder.origin.person}" if reminder.origin.person != ctx.origin.person else ""
    return f"- {words_of(reminder.origin, reminder.message, ctx.origin)} (due {due}; id {reminder.id}{maker})"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _own(tx: Tx, ctx: Context) -> list[Reminder]:
    return [each for each in reminders.pending(tx, ctx.entity.id) if may_manage(ctx.origin, each.origin)]


@tool(Setting, instant=True)
async def set_reminder(ctx: Context, args: Setting) -> Commit:
    """Send this person a message once, at a later time."""
    now, entity = ctx.site.clock(), ctx.entity.id
    due_at = await asyncio.to_thread(parse_moment, args.when, now, ctx.entity.zone_of(ctx.origin))

    def add(tx: Tx) -> Answer:
        for_another = args.target_person and (
            ctx.origin.room or args.target_person != name_of(tx, ctx.origin)
        )
        message = f"{args.target_person}: {args.message}" if for_another else args.message
        reminder = reminders.add(tx, entity, message, due_at, home_of(tx, entity, ctx.origin), now)
        return f"It is set. Tell them when it is due.\n{_shown(ctx, reminder)}"

    return Commit(add)


@tool(Arguments, instant=True)
async def list_reminders(ctx: Context, _: Arguments) -> Answer:
    """List their reminders."""
    found = await ctx.site.store.read(_own, ctx)
    return "\n".join(_shown(ctx, each) for each in found) or "There are no reminders."


@tool(Cancelling, instant=True)
async def cancel_reminder(ctx: Context, args: Cancelling) -> Commit:
    """Cancel a reminder."""

    def cancel(tx: Tx) -> Answer:
        actors.lock(tx, actors.entity_actor(ctx.entity.id))  # so that none fires meanwhile
        own, wanted = _own(tx, ctx), args.reminder_id.strip().casefold()
        words = _words(wanted) - {"reminder", "the", "my"}
        found = [each for each in own if each.id == wanted or (words and words <= _words(each.message))]
        if len(found) != 1:
            others = "".join(f"\n{_shown(ctx, each)}" for each in own)
            advice = f"If they mean one of these, call cancel_reminder with its id:{others}"
            raise ToolError(
                f"That names no single reminder, so none was cancelled. {advice if own else 'There are none.'}"
            )
        (reminder,) = found
        reminders.cancel(tx, ctx.entity.id, reminder)
        return f"Cancelled:\n{_shown(ctx, reminder)}"

    return Commit(cancel)


def _on_timer(fenced: FencedTx, item: Item, entity: Declaration) -> None:
    reminders.deliver(fenced, item, entity.zone_of(item.origin))


FAMILY = Family(
    "Reminders at a set time", [set_reminder, list_reminders, cancel_reminder], Reminders, on_timer=_on_timer
)
