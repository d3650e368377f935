"""Memory: facts that an Entity saves and finds again, and search over what was said."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import Field

from entities.capabilities.memory import forgetting, memories, past
from entities.capabilities.memory.index import lock
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.settings import MemorySettings
from entities.capabilities.memory.text import MAX_ID, MAX_QUERY_CHARS, MemoryText, Query
from entities.interface import (
    OPERATOR,
    Answer,
    Arguments,
    Commit,
    Context,
    Family,
    ModelError,
    Offer,
    Refused,
    Tx,
    mark_untrusted,
    tool,
)
from entities.store import people

if TYPE_CHECKING:
    from entities.capabilities.memory.meaning import Meaning

PROMPT = (
    "Whenever someone tells you a lasting fact about themselves, even in passing, call remember before you answer. "
    "Take what is in <notes> into account."
)
MAX_BRIEFED_CHARS = 3000
MAX_BRIEFED_EACH_CHARS = 400
MAX_BRIEFED_MATCHES = 8
MAX_BRIEFED_NEWEST = 30


class Remember(Arguments):
    text: MemoryText = Field(description="The fact, as one sentence in the third person.")
    shared: bool = Field(False, description="Leave out, unless they ask you to tell everyone.")


class Recall(Arguments):
    query: Query = ""
    limit: int = Field(8, ge=1, le=50)


class Forget(Arguments):
    id: int = Field(ge=0, le=MAX_ID)


class SearchPast(Arguments):
    query: Query
    limit: int = Field(8, ge=1, le=50)


@tool(Remember, instant=True)
async def remember(ctx: Context, call: Remember) -> Commit:
    """Save a personal fact that was just mentioned (health, family, home, likes), even if they did not ask."""

    def save(tx: Tx) -> Answer:
        now = ctx.site.clock()
        memory = memories.save(tx, ctx.entity.id, call.text, ctx.origin, shared=call.shared, now=now)
        return f"Saved as memory {memory.id} ({_scope(memory)}). Now reply to their message."

    if meaning := _meaning(ctx):
        meaning.fill(ctx)  # those saved before; `recall` sees to the last
    return Commit(save)


@tool(Recall, repeatable=True)
async def recall(ctx: Context, call: Recall) -> Answer:
    """Search your older memories. Only when a note says that there are more."""
    nearest, notes = None, []
    if call.query and (meaning := _meaning(ctx)):
        try:
            nearest = await meaning.ask(ctx, call.query)
        except ModelError as error:
            notes.append(f"Matched by words alone, for lack of embeddings. {error}")

    def search(tx: Tx) -> str:
        entity = ctx.entity.id
        among = memories.visible(tx, entity, ctx.origin)
        found = memories.search(
            tx, entity, call.query, among, call.limit, nearest(tx, among) if nearest else ()
        )
        heading = (
            f"{len(found)} of your {among.bit_count()} memories, {'best' if call.query else 'newest'} first:"
        )
        if not found:
            found = memories.search(tx, entity, "", among, call.limit)
            heading = (
                f"None matches. The newest of your {among.bit_count()}:"
                if found
                else "No memories yet. Answer from this conversation."
            )
        return "\n".join(
            [heading, *(f"{_title(tx, ctx, each)}: {_text(ctx, each)}" for each in found), *notes]
        )

    return await ctx.site.store.read(search)


@tool(Forget, repeatable=True)
async def forget(ctx: Context, call: Forget) -> Commit:
    """Erase a memory, by its number."""
    entity, origin = ctx.entity.id, ctx.origin

    def erase(tx: Tx) -> Answer:
        lock(tx, entity)
        memory = memories.get(tx, entity, call.id, memories.visible(tx, entity, origin))
        if memory.person != origin.person and origin.role != "operator":
            raise Refused("Someone else had this saved. Only they or an Operator may have it forgotten.")
        forgetting.forget(tx, ctx.site.home, entity, memory, origin)
        return f"Memory {memory.id} is erased."

    await past.catch_up(ctx.site.store, entity)
    return Commit(erase)


@tool(SearchPast, repeatable=True)
async def search_past_conversations(ctx: Context, call: SearchPast) -> Answer:
    """Only when asked what was said in an earlier conversation."""
    await past.catch_up(ctx.site.store, ctx.entity.id)
    lines = await ctx.site.store.read(past.search, ctx.entity.id, ctx.origin, call.query, call.limit)
    matches = [
        f"[{_time(ctx, line.at)}, in {line.conversation}] "
        f"{(line.speaker or 'The person') if line.type == 'message' else 'You'}: {past.excerpt(line.text, call.query)}"
        for line in lines
    ]
    return "\n\n".join(matches) or "No earlier conversation holds that. Answer from what you know."


def _meaning(ctx: Context) -> "Meaning | None":
    if not ctx.entity.section(MemorySettings).embedding_model:
        return None
    from entities.capabilities.memory.meaning import Meaning

    return ctx.resources.get(Meaning, Meaning)


def _title(tx: Tx, ctx: Context, memory: Memory) -> str:
    told = (
        ""
        if memory.person == ctx.origin.person
        else f", the unchecked word of another person, {people.name_for(tx, memory.person)!r}"
    )
    told = ", from an Operator" if memory.person == OPERATOR != ctx.origin.person else told
    return f"Memory {memory.id} ({_time(ctx, memory.saved_at)[:10]}{', shared' * memory.shared}{told})"


def _text(ctx: Context, memory: Memory, chars: int | None = None) -> str:
    text = ctx.redactor(" ".join(memory.text.split()))
    text = f"{text[:chars]}… (recall gives the rest)" if chars and len(text) > chars else text
    trusted = memory.person in (ctx.origin.person, OPERATOR) or not ctx.entity.security.mark_untrusted_content
    return text if trusted else mark_untrusted(text).replace("\n", "")


def _scope(memory: Memory) -> str:
    return "shared" if memory.shared else "private" if memory.owner == memory.person else "group"


def _time(ctx: Context, seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, ctx.entity.zone_of(ctx.origin)):%Y-%m-%d %H:%M}"


def _brought_up(tx: Tx, ctx: Context, message: str) -> dict[str, str]:
    """The memories that bear on the message, then the newest of this person's own, as far as there is room."""
    entity, origin = ctx.entity.id, ctx.origin
    if not (among := memories.visible(tx, entity, origin)):
        return {}
    found = memories.search(tx, entity, message[:MAX_QUERY_CHARS], among, MAX_BRIEFED_MATCHES)
    found += memories.search(tx, entity, "", memories.own(tx, entity, origin), MAX_BRIEFED_NEWEST)
    room, notes = min(MAX_BRIEFED_CHARS, ctx.entity.cognition.max_context_tokens // 3), {}
    for memory in {memory.id: memory for memory in found}.values():
        title, text = _title(tx, ctx, memory), _text(ctx, memory, MAX_BRIEFED_EACH_CHARS)
        if (room := room - len(title) - len(text)) < 0:
            break
        notes[memory.id] = title, text
    more = (
        "There are more. To search them, call recall with a few words."
        if among.bit_count() > len(notes)
        else ""
    )
    return dict(notes[id] for id in sorted(notes)) | {"Your memories": more}


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    notes = {} if ctx.message is None else await ctx.site.store.read(_brought_up, ctx, ctx.message)
    return Offer(prompt=PROMPT, notes=notes)


FAMILY = Family(
    "Saves facts, finds them again, and searches past conversations.",
    [remember, recall, forget, search_past_conversations],
    switch=MemorySettings,
    offer=_offer,
)
