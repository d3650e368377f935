"""Seeing, correcting and erasing what an Entity remembers. None of this wakes it."""

from dataclasses import dataclass, replace

from pydantic import Field

from entities.capabilities.memory import browsing, forgetting, memories, past
from entities.capabilities.memory.index import lock
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.text import MAX_ID, MemoryText, Query
from entities.interface import NotFound, Tx, require_entity
from entities.interface.routes import Call, Name, Shape, readable, route


class Listing(Shape):
    search: Query = Field("", description="Rank by these words. Without them, the newest come first.")
    containing: Query = Field("", description="In place of `search`: the newest with these words, or parts.")
    person: Name | None = Field(None, description="Only those saved with this person, or in this room.")
    before: int | None = Field(None, ge=0, le=MAX_ID, description="The last id of the page before.")
    limit: int = Field(100, ge=1, le=1000)


class Correction(Shape):
    text: MemoryText | None = None
    shared: bool | None = None


@dataclass(frozen=True, slots=True)
class Memories:
    memories: list[Memory]
    total: int
    """Regardless of `search` and `before`."""
    next: int | None = None
    """For `before`, if there may be more. A `search` is ranked, and has none."""


@dataclass(frozen=True, slots=True)
class Forgotten:
    forgotten: int


def _own(tx: Tx, call: Call, person: str | None = None) -> int:
    require_entity(tx, call.entity)
    return memories.belonging_to(tx, call.entity, readable(call.token, person))


def _named(tx: Tx, call: Call) -> Memory:
    id = call.request.match_info["memory"]
    if not id.isdecimal() or len(id) > 15:
        raise NotFound("A memory's id is a number.")
    return memories.get(tx, call.entity, int(id), _own(tx, call))


@route("GET", "/api/entities/{id}/memories", "guest")
async def list_memories(call: Call, query: Listing) -> Memories:
    """An Operator sees all. Anyone else sees those saved in their own conversations."""

    def read(tx: Tx) -> Memories:
        among = own = _own(tx, call, query.person)
        if query.before is not None:
            among ^= own >> query.before << query.before
        if query.search:
            return Memories(
                memories.search(tx, call.entity, query.search, among, query.limit), own.bit_count()
            )
        found, before = browsing.containing(tx, call.entity, query.containing, among, query.limit)
        return Memories(found, own.bit_count(), before)

    return await call.site.store.read(read)


@route("PATCH", "/api/entities/{id}/memories/{memory}")
async def correct_memory(call: Call, body: Correction) -> Memory:
    """Change its text, or whether it is shared."""

    def correct(tx: Tx) -> Memory:
        lock(tx, call.entity)
        old = _named(tx, call)
        new = replace(old, **body.model_dump(exclude_none=True))
        if new != old:
            memories.rewrite(tx, call.entity, old, new)
        return new

    return await call.site.store.write(correct)


@route("DELETE", "/api/entities/{id}/memories/{memory}", "guest")
async def forget_memory(call: Call) -> Forgotten:
    """As the tool `forget` does. An Operator may erase any; anyone else, their own."""

    def erase(tx: Tx) -> Forgotten:
        lock(tx, call.entity)
        memory = _named(tx, call)
        forgetting.forget(tx, call.site.home, call.entity, memory)
        return Forgotten(memory.id)

    await call.site.store.read(_named, call)
    await past.catch_up(call.site.store, call.entity)
    forgotten = await call.site.store.write(erase)
    await call.site.store.erase_remains()
    return forgotten
