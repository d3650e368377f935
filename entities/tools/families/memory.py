"""Memory: facts that an Entity saves and finds again, and search over what was said."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pydantic import Field

from entities.memory import forgetting, memories, past
from entities.memory.index import lock
from entities.memory.memories import Memory
from entities.memory.settings import MemorySettings
from entities.memory.text import MAX_ID, MemoryText, Query
from entities.models.messages import ModelError
from entities.origin import Origin
from entities.store.database import Tx
from entities.tools.context import Context
from entities.tools.family import Family, Offer
from entities.tools.tool import Answer, Arguments, Commit, Refused, tool

if TYPE_CHECKING:
    from entities.memory.meaning import Meaning

PROMPT = (
    "You have a memory that outlasts conversations. Save lasting facts with remember. "
    "Before you say that you don't know something about a person or the past, try recall."
)


class Remember(Arguments):
    text: MemoryText = Field(description="One fact, worded so that it stands alone.")
    shared: bool = Field(
        False, description="Let everyone you talk to recall it. Never for what was told in confidence."
    )


class Recall(Arguments):
    query: Query = Field("", description="Words that the memory holds. Empty lists the newest.")
    limit: int = Field(8, ge=1, le=50)


class Forget(Arguments):
    id: int = Field(ge=0, le=MAX_ID, description="From remember or recall.")


class SearchPast(Arguments):
    query: Query = Field(description="Words that were said.")
    limit: int = Field(8, ge=1, le=50)


@tool(Remember, repeatable=True)
async def remember(ctx: Context, call: Remember) -> Commit:
    """Save a fact for later. It stays with this person, or this group chat, unless it is shared."""

    def save(tx: Tx) -> Answer:
        now = ctx.site.clock()
        memory = memories.save(tx, ctx.entity.id, call.text, ctx.origin, shared=call.shared, now=now)
        return {"id": memory.id, "scope": _scope(memory)}

    if meaning := _meaning(ctx):
        meaning.fill(ctx)  # those saved before; `recall` sees to the last
    return Commit(save)


@tool(Recall, repeatable=True)
async def recall(ctx: Context, call: Recall) -> Answer:
    """Search your memories, best match first."""
    nearest, notes = None, {}
    if call.query and (meaning := _meaning(ctx)):
        try:
            nearest = await meaning.ask(ctx, call.query)
        except ModelError as error:
            notes["note"] = f"Matched by words alone, for lack of embeddings. {error}"

    def search(tx: Tx) -> list[Memory]:
        among = memories.visible(tx, ctx.entity.id, ctx.origin)
        similar = nearest(tx, among) if nearest else ()
        return memories.search(tx, ctx.entity.id, call.query, among, call.limit, similar)

    return {"memories": [_shown(memory, ctx.origin) for memory in await ctx.site.store.read(search)], **notes}


@tool(Forget, repeatable=True)
async def forget(ctx: Context, call: Forget) -> Commit:
    """Erase a memory for good."""
    entity, origin = ctx.entity.id, ctx.origin

    def erase(tx: Tx) -> Answer:
        lock(tx, entity)
        memory = memories.get(tx, entity, call.id, memories.visible(tx, entity, origin))
        if memory.person != origin.person and origin.role != "operator":
            raise Refused("Someone else had this saved. Only they or an Operator may have it forgotten.")
        forgetting.forget(tx, entity, memory, origin)
        return {"forgotten": memory.id}

    await past.catch_up(ctx.site.store, entity)
    return Commit(erase)


@tool(SearchPast, repeatable=True)
async def search_past_conversations(ctx: Context, call: SearchPast) -> Answer:
    """Search all that was said with this person, or in this group chat, even what has left your context."""
    await past.catch_up(ctx.site.store, ctx.entity.id)
    lines = await ctx.site.store.read(past.search, ctx.entity.id, ctx.origin, call.query, call.limit)
    matches = [
        {
            "conversation": line.conversation,
            "at": _time(line.at),
            "speaker": (line.speaker or "the person") if line.type == "message" else "you",
            "text": past.excerpt(line.text, call.query),
        }
        for line in lines
    ]
    return {"matches": matches}


def _meaning(ctx: Context) -> "Meaning | None":
    if not ctx.entity.section(MemorySettings).embedding_model:
        return None
    from entities.memory.meaning import Meaning

    return ctx.resources.get(Meaning, Meaning)


def _shown(memory: Memory, origin: Origin) -> dict[str, Any]:
    """`id` comes first, which is how `past` tells what a result held."""
    shown = {"id": memory.id, "text": memory.text, "saved": _time(memory.saved_at), "scope": _scope(memory)}
    return shown if memory.person == origin.person else shown | {"told_by": "someone else"}


def _scope(memory: Memory) -> str:
    return "shared" if memory.shared else "private" if memory.owner == memory.person else "group"


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    return Offer(prompt=PROMPT)


FAMILY = Family(
    "Saves facts, finds them again, and searches past conversations.",
    [remember, recall, forget, search_past_conversations],
    switch=MemorySettings,
    offer=_offer,
)
