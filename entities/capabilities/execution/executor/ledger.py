"""What the executor must remember across its own restarts: each actor's epoch, and each effect it began."""

import sqlite3
import time
from pathlib import Path

from entities.capabilities.execution.wire import Request
from entities.interface import UserError

KEEP_SECONDS = 86_400

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
CREATE TABLE IF NOT EXISTS epochs (fleet TEXT, actor TEXT, epoch INTEGER NOT NULL, PRIMARY KEY (fleet, actor));
CREATE TABLE IF NOT EXISTS effects (entity TEXT, id TEXT, at REAL NOT NULL, reply BLOB, PRIMARY KEY (entity, id));
CREATE INDEX IF NOT EXISTS effects_by_age ON effects (at);
BEGIN EXCLUSIVE; COMMIT;
"""


class Ledger:
    def __init__(self, file: Path) -> None:
        try:
            self._db = sqlite3.connect(file, timeout=0)
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise UserError(f"Can't use {file}: {error}. Is another executor serving this folder?") from None

    def epoch(self, request: Request) -> int:
        """The newest epoch seen of the request's actor."""
        query = "SELECT max(epoch) FROM epochs WHERE fleet = ? AND actor = ?"
        return int(self._db.execute(query, (request.fleet, request.actor)).fetchone()[0] or 0)

    def advance(self, request: Request) -> None:
        with self._db:
            self._db.execute(
                "REPLACE INTO epochs VALUES (?, ?, ?)", (request.fleet, request.actor, request.epoch)
            )

    def begin(self, request: Request) -> bool:
        """Record the intent. False if this request came before."""
        now = time.time()
        with self._db:
            self._db.execute("DELETE FROM effects WHERE at < ?", (now - KEEP_SECONDS,))
            query = "INSERT OR IGNORE INTO effects VALUES (?, ?, ?, NULL)"
            return self._db.execute(query, (request.entity, request.id, now)).rowcount == 1

    def finish(self, request: Request, reply: bytes) -> None:
        with self._db:
            query = "UPDATE effects SET reply = ? WHERE entity = ? AND id = ?"
            self._db.execute(query, (reply, request.entity, request.id))

    def reply(self, request: Request) -> bytes | None:
        query = "SELECT reply FROM effects WHERE entity = ? AND id = ?"
        reply: bytes | None = self._db.execute(query, (request.entity, request.id)).fetchone()[0]
        return reply

    def close(self) -> None:
        self._db.close()
