"""An Entity's declaration as YAML text, for editing."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from entities.base.errors import ConfigError, Conflict, Outdated
from entities.catalog import entities
from entities.catalog.parsing import parse
from entities.store.database import Tx
from entities.store.declarations import LOCK, revision


@dataclass(frozen=True, slots=True)
class Source:
    text: str
    version: str
    from_file: bool
    """The next `apply` of that file is merged with what is saved here."""


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if not {"\x85", "\u2028", "\u2029"}.isdisjoint(value):
            style = '"'  # YAML takes these for line ends unless they are escaped
        elif "\n" in value:
            style = "|"
        return super().represent_scalar(tag, value, style)


def read(tx: Tx, id: str) -> Source:
    declared = {key: value for key, value in entities.document(tx, id).items() if key != "id"}
    text = to_text(declared)
    from_file = tx.value("SELECT source FROM entities WHERE id = ?", id) == "file"
    return Source(text, hashlib.sha256(text.encode()).hexdigest()[:20], from_file)


def to_text(declared: dict[str, Any]) -> str:
    return yaml.dump(declared, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def from_text(text: str) -> dict[str, Any]:
    documents = list(parse(text, "YAML"))
    if len(documents) != 1:
        raise ConfigError("Give one declaration, such as `name: Ada`.")
    return documents[0].body


def write(tx: Tx, id: str, declared: dict[str, Any], version: str | None, base_dir: Path) -> Source:
    """With no `version` the Entity must be new, so that nobody overwrites what they have not seen."""
    tx.lock(LOCK)
    if version is None and revision(tx, id):
        raise Conflict(f"There is already an Entity with the id {id}.")
    if version is not None and version != read(tx, id).version:
        raise Outdated("This declaration has changed since you opened it. Copy your edits, then reload.")
    entities.put(tx, id, declared, base_dir=base_dir, role="operator")
    return read(tx, id)
