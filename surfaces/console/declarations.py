"""An Entity's declaration as YAML text, for editing. Its `grants` are those in force."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from entities.base.errors import ConfigError, Conflict, Outdated
from entities.base.origin import OPERATOR
from entities.catalog import entities, grants
from entities.catalog.parsing import parse
from entities.store.database import Tx
from entities.store.declarations import LOCK, granted, revision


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
    text = to_text(_shown(tx, id))
    from_file = tx.value("SELECT source FROM entities WHERE id = ?", id) == "file"
    return Source(text, hashlib.sha256(text.encode()).hexdigest()[:20], from_file)


def _shown(tx: Tx, id: str) -> dict[str, Any]:
    declared = {key: value for key, value in entities.document(tx, id).items() if key != "id"}
    held = granted(tx, id)
    return declared if {*held} == _declared_grants(tx, id) else declared | {"grants": held}


def _declared_grants(tx: Tx, id: str) -> set[str]:
    return set(json.loads(tx.value("SELECT declared_grants FROM entities WHERE id = ?", id)))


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
        raise Outdated("Someone has changed this declaration since you opened it.")
    if version is None:
        entities.put(tx, id, declared, base_dir=base_dir, role="operator")
    else:
        _replace(tx, id, declared, base_dir)
    return read(tx, id)


def _replace(tx: Tx, id: str, declared: dict[str, Any], base_dir: Path) -> None:
    """What was granted or revoked by hand stays out of the declaration, so that applying a file leaves it be."""
    wanted, held, before = declared.get("grants"), {*granted(tx, id)}, _declared_grants(tx, id)
    if wanted == _shown(tx, id).get("grants"):
        unchanged = declared | {"grants": entities.document(tx, id).get("grants")}
        entities.put(tx, id, unchanged, base_dir=base_dir, role="operator")
        return
    listed = wanted if isinstance(wanted, list) else []
    by_hand = [grant for grant in held - before if grant in listed]
    if by_hand:
        declared = declared | {"grants": [grant for grant in listed if grant not in by_hand]}
    entities.put(tx, id, declared, base_dir=base_dir, role="operator")
    still_revoked = {grant for grant in before - held if wanted is not None and grant not in listed}
    in_force = {*by_hand, *_declared_grants(tx, id)} - still_revoked
    grants.replace(tx, id, sorted(in_force), role="operator", person=OPERATOR)
