"""A broadcast is one transaction, whose statements do not grow in number with the Entities unless they are to reply."""

import uuid
from dataclasses import astuple, dataclass
from hashlib import sha256

from pydantic import Field

from entities.api.routing import Pattern
from entities.interface import Conflict, NotFound, Origin, TooLarge, Tx, entity_actor, inbox, require_entity
from entities.interface.routes import Call, Name, Shape, route
from entities.store import stream
from entities.store.patterns import id_matches, is_id

KEPT = 20
"""For each Entity."""
MAX_BYTES_IN_ALL = 20_000_000
BYTES_OF_A_ROW = 100
MAX_ASKED = 10_000
MAX_PATTERNS = 20
"""Each is compared with every Entity, while other writers wait."""
MAX_UNANSWERED = 20
"""An Entity with this many is told, and not asked."""
REMEMBER_ID_SECONDS = 7 * 86_400
NUDGED = 50
"""The supervisor's sweep finds the others."""


class Broadcast(Shape):
    text: str = Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$", max_length=2000)
    entities: list[Pattern] = Field(["*"], min_length=1, max_length=1000, description="Ids, or patterns.")
    reply: bool = Field(False, description="Each also answers it, as the message `id` in `conversation`.")
    conversation: Name = "main"
    id: Name | None = Field(None, description="The same id again, within a week, tells nobody twice.")


@dataclass(frozen=True, slots=True)
class Told:
    id: str
    told: int
    """How many Entities."""
    asked: int
    """How many of them are to reply."""
    cursor: str
    """Their replies come after this in /api/stream."""


@route("POST", "/api/broadcast")
async def send_broadcast(call: Call, body: Broadcast) -> Told:
    """Tell every Entity that matches, for all its conversations. Sleepers stay asleep unless they are to reply."""
    id, origin = body.id or uuid.uuid4().hex, call.token.origin(body.conversation)
    told, asked = await call.site.store.write(_broadcast, id, body, origin, call.site.clock())
    for entity in asked[:NUDGED]:
        call.site.fleet.nudge(entity_actor(entity))
    return told


def _broadcast(tx: Tx, id: str, body: Broadcast, origin: Origin, now: float) -> tuple[Told, list[str]]:
    tx.lock("broadcasts")
    tx.run("DELETE FROM broadcasts WHERE at < ?", now - REMEMBER_ID_SECONDS)
    digest = sha256(body.model_dump_json().encode()).hexdigest()
    if known := tx.one("SELECT * FROM broadcasts WHERE id = ?", id):
        if known["digest"] != digest:
            raise Conflict(f"The id {id!r} was already used for a different broadcast.")
        return Told(id, known["told"], known["asked"], known["cursor"]), []

    if len(body.entities) - len(ids := [*filter(is_id, body.entities)]) > MAX_PATTERNS:
        raise TooLarge(f"A broadcast may have {MAX_PATTERNS} patterns with `*` or `?`. Send it in parts.")
    for entity in ids:
        require_entity(tx, entity)
    matches, patterns = id_matches(body.entities)
    targets = f"FROM entities WHERE declaration IS NOT NULL AND {matches}"
    most = MAX_ASKED if body.reply else MAX_BYTES_IN_ALL // (BYTES_OF_A_ROW + len(body.text.encode()))
    count = tx.value(f"SELECT COUNT(*) {targets}", *patterns)
    if not count:
        raise NotFound(f"No Entity matches {', '.join(body.entities[:10])}.")
    if count > most:
        raise TooLarge(
            f"{count:,} Entities match, and such a broadcast can reach {most:,}. Send it in parts."
        )
    newest = "(SELECT COALESCE(MAX(number), 0) FROM news WHERE entity = entities.id)"
    tx.run(f"INSERT INTO news SELECT id, {newest} + 1, ?, ? {targets}", body.text, now, *patterns)
    tx.run(f"DELETE FROM news WHERE (entity, number) IN (SELECT id, {newest} - {KEPT} {targets})", *patterns)

    unanswered = (
        "(SELECT COUNT(*) FROM inbox WHERE actor = 'entity/' || entities.id AND owner = ? AND conversation = ?"
        f" AND due_at IS NOT NULL AND kind = '{inbox.MESSAGE}')"
    )
    sql = f"SELECT id {targets} AND {unanswered} < {MAX_UNANSWERED} ORDER BY id"
    asked = tx.column(sql, *patterns, origin.owner, origin.conversation) if body.reply else []
    for entity in asked:
        inbox.enqueue(
            tx, entity_actor(entity), id, inbox.MESSAGE, {"text": body.text}, origin, now=now, background=True
        )
    told = Told(id, count, len(asked), str(stream.end(tx)))
    tx.run("INSERT INTO broadcasts VALUES (?, ?, ?, ?, ?, ?)", *astuple(told), digest, now)
    return told, asked
