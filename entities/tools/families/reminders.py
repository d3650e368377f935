"""Reminders, delivered to the conversation in which they were set."""

import asyncio

from pydantic import Field

from entities.config.declaration import Declaration
from entities.config.section import Switch
from entities.config.timezone import zone
from entities.journal import Page
from entities.schedule import reminders
from entities.schedule.moments import parse_moment, spell
from entities.schedule.reminders import MAX_MESSAGE_CHARS, Reminder
from entities.schedule.rights import may_manage
from entities.schedule.routines import home_of
from entities.store.database import Tx
from entities.store.inbox import Item
from entities.tools.context import Context
from entities.tools.family import Family
from entities.tools.tool import Answer, Arguments, Commit, tool


class Reminders(Switch):
    path = "tools.reminders"


class Setting(Arguments):
    message: str = Field(pattern=r"\S", max_length=MAX_MESSAGE_CHARS, description="Sent word for word.")
    when: str = Field(
        description="Such as `in 20 minutes`, `tomorrow at 9am` or ISO 8601, in your time zone."
    )
    target_person: str | None = Field(None, max_length=100, description="Whom to address, in this chat.")


class Cancelling(Arguments):
    reminder_id: str


def _shown(ctx: Context, reminder: Reminder) -> dict[str, str]:
    due = spell(reminder.due_at, zone(ctx.entity.timezone))
    shown = {"id": reminder.id, "message": reminder.message, "due": due}
    return shown | ({"set_by": reminder.origin.person} if reminder.origin.person != ctx.origin.person else {})


@tool(Setting, repeatable=True)
async def set_reminder(ctx: Context, args: Setting) -> Commit:
    """Send a message to this conversation once, at a later time. Tell the person the exact time in the result."""
    now, entity = ctx.site.clock(), ctx.entity.id
    due_at = await asyncio.to_thread(parse_moment, args.when, now, zone(ctx.entity.timezone))
    message = f"{args.target_person}: {args.message}" if args.target_person else args.message
    return Commit(
        lambda tx: _shown(
            ctx, reminders.add(tx, entity, message, due_at, home_of(tx, entity, ctx.origin), now)
        )
    )


@tool(Arguments, repeatable=True)
async def list_reminders(ctx: Context, _: Arguments) -> Answer:
    """List this person's reminders, soonest first."""
    found = await ctx.site.store.read(reminders.pending, ctx.entity.id)
    return {"reminders": [_shown(ctx, each) for each in found if may_manage(ctx.origin, each.origin)]}


@tool(Cancelling, repeatable=True)
async def cancel_reminder(ctx: Context, args: Cancelling) -> Commit:
    """Cancel a reminder, by its id."""

    def cancel(tx: Tx) -> Answer:
        reminder = reminders.find(tx, ctx.entity.id, args.reminder_id.strip())
        if not may_manage(ctx.origin, reminder.origin):
            raise reminders.no_such_reminder(reminder.id)
        reminders.cancel(tx, ctx.entity.id, reminder)
        return {"cancelled": _shown(ctx, reminder)}

    return Commit(cancel)


def _on_timer(page: Page, item: Item, entity: Declaration) -> None:
    reminders.deliver(page, item, zone(entity.timezone))


FAMILY = Family(
    "Reminders at a set time", [set_reminder, list_reminders, cancel_reminder], Reminders, on_timer=_on_timer
)
