"""The stored list of each server's tools, so that a turn starts no server to learn them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from entities.capabilities.mcp.registration import Registration, of_connection
from entities.interface import Tx


@dataclass(frozen=True, slots=True)
class ListedTool:
    name: str
    """The server's own name for it."""
    description: str
    parameters: dict[str, Any]
    renamed: dict[str, str]
    """The server's own name for each parameter that had to be renamed."""
    read_only: bool


@dataclass(frozen=True, slots=True)
class Status:
    digest: str | None = None
    """Changes with the tools. None until the server has answered under its present settings."""
    error: str | None = None
    retry_at: float = 0
    instructions: str | None = None
    asks: bool = False
    """Whether it has ever put a question to a person."""


def status(tx: Tx, registration: Registration) -> Status:
    row = tx.one(
        "SELECT digest, error, retry_at, instructions, asks FROM mcp_listings "
        "WHERE connection = ? AND fingerprint = ?",
        registration.connection,
        registration.fingerprint,
    )
    if row is None:
        return Status()
    error, instructions = (json.loads(row[key] or "null") for key in ("error", "instructions"))
    return Status(row["digest"], error, row["retry_at"], instructions, bool(row["asks"]))


def tools(tx: Tx, registration: Registration) -> list[ListedTool]:
    stored = tx.value(
        "SELECT tools FROM mcp_listings WHERE connection = ? AND fingerprint = ?",
        registration.connection,
        registration.fingerprint,
    )
    return [ListedTool(**fields) for fields in json.loads(stored or "[]")]


def record_tools(tx: Tx, registration: Registration, listed: Sequence[ListedTool], instructions: str) -> None:
    text, told = json.dumps([asdict(tool) for tool in listed]), json.dumps(instructions)
    digest = hashlib.sha256(f"{text}{told}".encode()).hexdigest()
    _update(
        tx,
        registration,
        "tools = ?, instructions = ?, digest = ?, error = NULL, retry_at = 0",
        text,
        told,
        digest,
    )


def record_failure(tx: Tx, registration: Registration, error: str, retry_at: float) -> None:
    """The tools that it listed before are kept."""
    _update(tx, registration, "error = ?, retry_at = ?", json.dumps(error), retry_at)


def record_question(tx: Tx, registration: Registration) -> None:
    _update(tx, registration, "asks = 1")


def _update(tx: Tx, registration: Registration, assignments: str, *values: Any) -> None:
    """Does nothing if the server was changed or removed while it was being asked."""
    tx.lock("catalog")
    connection, fingerprint = registration.connection, registration.fingerprint
    if (current := of_connection(tx, connection)) is None or current.fingerprint != fingerprint:
        return
    tx.run("DELETE FROM mcp_listings WHERE connection = ? AND fingerprint <> ?", connection, fingerprint)
    tx.run(
        "INSERT INTO mcp_listings (connection, server, entity, fingerprint) VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING",
        connection,
        *registration.parents,
        fingerprint,
    )
    tx.run(f"UPDATE mcp_listings SET {assignments} WHERE connection = ?", *values, connection)
