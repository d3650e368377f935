"""The encrypted rows that OAuth keeps for each connection."""

import hashlib
from typing import Any

from entities.capabilities.mcp.registration import Registration
from entities.interface import ConfigError, Tx
from entities.services.vault import Vault

CALLBACK_PATH = "/api/mcp-oauth/{issuer_hash}/callback"
SIGN_IN_SECONDS = 600
TOKENS = "tokens/"
"""How the keys of tokens start."""
SINCE = "since"
"""The key of the time of the last sign-in."""
IN_TRANSIT = "an argument of an actor's method"
"""The purpose for which a secret is sealed on its way from the bridge to a connection."""

_LIVE = "(expires_at IS NULL OR expires_at > ?)"


def state_key(state: str) -> str:
    return f"state/{hashlib.sha256(state.encode(errors='replace')).hexdigest()}"


def get(tx: Tx, vault: Vault, connection: str, key: str, now: float) -> Any:
    """A value that this key can't open counts as absent, so that a new sign-in replaces it."""
    sealed = tx.value(
        f"SELECT sealed FROM mcp_oauth WHERE connection = ? AND key = ? AND {_LIVE}", connection, key, now
    )
    try:
        return sealed and vault.open(sealed, f"{connection} {key}")
    except ConfigError:
        return None


def put(
    tx: Tx, vault: Vault, registration: Registration, key: str, value: Any, expires_at: float | None
) -> None:
    """None deletes."""
    connection = registration.connection
    tx.run("DELETE FROM mcp_oauth WHERE connection = ? AND key = ?", connection, key)
    if value is not None:
        sealed = vault.seal(value, f"{connection} {key}")
        tx.run(
            "INSERT INTO mcp_oauth VALUES (?, ?, ?, ?, ?, ?)",
            connection,
            key,
            *registration.parents,
            sealed,
            expires_at,
        )


def sign_ins_under_way(tx: Tx, connection: str, now: float) -> int:
    tx.run("DELETE FROM mcp_oauth WHERE connection = ? AND expires_at <= ?", connection, now)
    return int(
        tx.value("SELECT count(*) FROM mcp_oauth WHERE connection = ? AND key LIKE ?", connection, "state/%")
    )


def has_state(tx: Tx, state: str, now: float) -> bool:
    return bool(tx.one(f"SELECT 1 FROM mcp_oauth WHERE key = ? AND {_LIVE}", state_key(state), now))


def claim_state(tx: Tx, vault: Vault, state: str, now: float) -> tuple[str, str] | None:
    """The connection whose sign-in this state belongs to, and who started it. A state works once."""
    key = state_key(state)
    row = tx.one(f"DELETE FROM mcp_oauth WHERE key = ? AND {_LIVE} RETURNING connection, sealed", key, now)
    return (row["connection"], vault.open(row["sealed"], f"{row['connection']} {key}")) if row else None


def signed_in(tx: Tx) -> set[str]:
    return set(tx.column("SELECT connection FROM mcp_oauth WHERE key LIKE ?", f"{TOKENS}%"))


def forget(tx: Tx, connection: str) -> None:
    tx.run("DELETE FROM mcp_oauth WHERE connection = ?", connection)
