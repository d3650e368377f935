"""The outbox: what a bot has yet to send. Each chat's posts leave in order, part by part."""

import json
from dataclasses import asdict, dataclass

from entities.interface import Attachment, Tx, to_json

MAX_POSTS_PER_CHAT = 1000
KEPT_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Post:
    text: str = ""
    files: tuple[Attachment, ...] = ()
    approval: str | None = None
    """The approval that its buttons decide."""
    is_activity: bool = False
    """It says what the Entity is doing, so anything newer makes it pointless."""
    markdown: bool = True


@dataclass(frozen=True, slots=True)
class Waiting:
    number: int
    entity: str | None
    post: Post
    parts_sent: int
    is_last: bool


def put(tx: Tx, surface: str, address: str, entity: str | None, post: Post, now: float) -> None:
    """After the commit, nudge the surface. In a chat that is too far behind, the oldest post makes room."""
    tx.run(
        "INSERT INTO outbox (surface, address, entity, body, posted_at) VALUES (?, ?, ?, ?, ?)",
        *(surface, address, entity, to_json(asdict(post)), now),
    )
    sql = "SELECT number FROM outbox WHERE surface = ? AND address = ? ORDER BY number DESC LIMIT 1 OFFSET ?"
    if oldest := tx.value(sql, surface, address, MAX_POSTS_PER_CHAT):
        remove(tx, oldest)


def addresses(tx: Tx, surface: str) -> list[str]:
    """Those with posts, the longest waiting first."""
    sql = "SELECT address FROM outbox WHERE surface = ? GROUP BY address ORDER BY MIN(number)"
    return tx.column(sql, surface)


def first(tx: Tx, surface: str, address: str) -> Waiting | None:
    sql = "SELECT * FROM outbox WHERE surface = ? AND address = ? ORDER BY number LIMIT 2"
    if not (rows := tx.all(sql, surface, address)):
        return None
    row, body = rows[0], json.loads(rows[0]["body"])
    post = Post(**body | {"files": tuple(Attachment(**file) for file in body["files"])})
    return Waiting(row["number"], row["entity"], post, row["parts_sent"], is_last=len(rows) == 1)


def note_sent(tx: Tx, number: int, parts: int) -> None:
    tx.run("UPDATE outbox SET parts_sent = ? WHERE number = ?", parts, number)


def remove(tx: Tx, number: int) -> None:
    tx.run("DELETE FROM outbox WHERE number = ?", number)


def expire(tx: Tx, surface: str, now: float) -> int:
    return tx.run("DELETE FROM outbox WHERE surface = ? AND posted_at < ?", surface, now - KEPT_SECONDS)


def depth(tx: Tx, surface: str) -> int:
    return int(tx.value("SELECT COUNT(*) FROM outbox WHERE surface = ?", surface))


def drafts(tx: Tx, surface: str) -> dict[str, str]:
    """For each chat that shows an unfinished reply, that message."""
    rows = tx.all("SELECT address, message FROM chat_drafts WHERE surface = ?", surface)
    return {row["address"]: row["message"] for row in rows}


def note_draft(tx: Tx, surface: str, address: str, message: str | None) -> None:
    tx.run("DELETE FROM chat_drafts WHERE surface = ? AND address = ?", surface, address)
    if message:
        tx.run(
            "INSERT INTO chat_drafts (surface, address, message) VALUES (?, ?, ?)", surface, address, message
        )
