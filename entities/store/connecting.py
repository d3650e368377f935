"""Picks the store."""

from pathlib import Path

from entities.store.database import Database


def connect(home: Path, url: str | None) -> Database:
    """PostgreSQL if there is a URL, else SQLite in the home. The connection opens on first use."""
    if url:
        from entities.store.postgres import Postgres

        return Postgres(url)
    from entities.store.sqlite import Sqlite

    return Sqlite(home / "populace.db")
