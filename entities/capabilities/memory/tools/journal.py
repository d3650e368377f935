"""The journal: `journal.md` in the Entity's folder. An entry is read back only where it was written."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, ClassVar

from pydantic import Field

from entities.capabilities.memory import notebook, past
from entities.capabilities.memory.text import STORABLE
from entities.interface import Answer, Arguments, Context, Family, Switch, tool


class JournalSettings(Switch):
    path: ClassVar[str] = "tools.journal"


class WriteJournal(Arguments):
    content: Annotated[str, Field(min_length=1, max_length=10_000), STORABLE]


class ReadJournal(Arguments):
    n: int = Field(5, ge=1, le=100, description="How many entries.")


@tool(WriteJournal)
async def write_journal(ctx: Context, call: WriteJournal) -> str:
    """Add an entry to your journal."""
    now = datetime.fromtimestamp(ctx.site.clock(), UTC)
    entry = notebook.Entry(
        f"{now:%Y-%m-%d %H:%M} UTC{notebook.WITH}{notebook.spelled(ctx.origin.owner)}", call.content
    )
    await asyncio.to_thread(notebook.append, ctx.folder / notebook.JOURNAL, entry, notebook.MAX_JOURNAL_BYTES)
    return "Written."


@tool(ReadJournal, repeatable=True)
async def read_journal(ctx: Context, call: ReadJournal) -> Answer:
    """Read the latest entries that you wrote with this person or in this group chat, newest first."""
    owners = await ctx.site.store.read(past.owners_of, ctx.origin)
    owners += [""] * (ctx.origin.role == "operator" and not ctx.origin.room)
    entries = await asyncio.to_thread(
        notebook.entries, ctx.folder / notebook.JOURNAL, notebook.MAX_JOURNAL_BYTES
    )
    shown = [{"at": entry.at, "text": entry.text} for entry in reversed(entries) if entry.is_with(owners)]
    return {"entries": shown[: call.n], "total": len(shown)}


FAMILY = Family("A journal that an Entity writes and reads.", [write_journal, read_journal], JournalSettings)
