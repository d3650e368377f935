"""A Player's own servers, and the files that a server sent in their turns."""

from collections.abc import Mapping, Sequence
from typing import Any

from entities.capabilities.mcp import registry
from entities.interface import Place, Selection, Tx
from entities.store import audit


def erase_events(tx: Tx, it: Selection, place: Place, events: Sequence[Mapping[str, Any]]) -> None:
    results = "".join(event["text"] for event in events if event["type"] == "tool_result")
    for path in list(it.folder.glob("mcp/*")) if results else ():
        if path.name in results:
            it.remove(path)


def erase_person(tx: Tx, ids: Sequence[str]) -> None:
    for id in ids:
        for name in tx.column("SELECT name FROM servers WHERE owner = ?", id):
            registry.remove(tx, name, None)
            audit.blank(tx, name, "server")
