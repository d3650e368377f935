"""The audit trail: who changed what, and when. A record commits with its change, and holds no secret."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from entities.base.events import to_json
from entities.store.database import Tx

MASK = "[redacted]"
MAX_TEXT_CHARS = 1000

_HOLDS_SECRETS = {"env", "headers", "args", "extra_body"}
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|credential|authorization|cookie|api.?key|sealed)"
_IS_SECRET = re.compile(rf"{_SECRET_NAME}s?$", re.IGNORECASE)
_ONLY_A_VARIABLE = re.compile(r"(?:Bearer )?\$\{\w+\}")
_IN_TEXT = re.compile(
    r"(?<=://)[^/\s]*(?=@)"  # a URL's user and password
    r"|(?<=:-)[^}]+(?=\})"  # a variable's default
    r"|(?<==)[^&\s]+"  # in a query, or on a command line
    r"|\b(?:sk-|gh[opsu]_|github_pat_|glpat-|xox[abp]-|xapp-|AKIA|hf_|pop_|whsec_)[\w+/=-]{8,}"
    r"|(?<![\w+-])(?=[\w+-]*\d)[\w+-]{24,}"
)
_PATH_OF_A_URL = re.compile(r"(://[^/\s]+/)(?!(?:v\d|mcp|sse|api|/)*(?:\s|$))\S+")


class Change(NamedTuple):
    action: str
    subject: str
    before: Any = None
    after: Any = None
    entity: str | None = None


@dataclass(frozen=True, slots=True)
class AuditRecord:
    number: int
    at: float
    author: str
    author_name: str
    action: str
    subject: str
    subject_name: str
    entity: str | None
    before: Any
    after: Any
    """Where both are mappings, they hold only what differs, under keys such as `inference.model`."""


def record(
    tx: Tx, action: str, subject: str, before: Any = None, after: Any = None, entity: str | None = None
) -> None:
    record_each(tx, [Change(action, subject, before, after, entity)])


def record_each(tx: Tx, changes: Iterable[Change]) -> None:
    now = time.time()
    rows = [
        (now, tx.author, each.action, each.subject, each.entity, *_shown(each.before, each.after))
        for each in changes
    ]
    tx.many(
        "INSERT INTO audit (at, author, action, subject, entity, was, now) VALUES (?, ?, ?, ?, ?, ?, ?)", rows
    )


def blank(tx: Tx, subject: str, *kinds: str) -> None:
    """Keep that these actions happened, and lose what they said."""
    for kind in kinds:
        tx.run(
            "UPDATE audit SET was = NULL, now = NULL WHERE subject = ? AND action LIKE ?",
            subject,
            f"{kind}.%",
        )


def parsed(text: str | None) -> Any:
    return text and json.loads(text)


def _shown(before: Any, after: Any) -> tuple[str | None, str | None]:
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        old, new = dict(_leaves(before)), dict(_leaves(after))
        before, after = (
            {".".join(path): _masked(value, path) for path, value in one.items() if other.get(path) != value}
            for one, other in ((old, new), (new, old))
        )
    else:
        before, after = _masked(before, ()), _masked(after, ())
    return None if before is None else to_json(before), None if after is None else to_json(after)


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    else:
        yield path, value


def _masked(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, Mapping):
        return {key: _masked(inner, (*path, str(key))) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(inner, path) for inner in value]
    if value is None or isinstance(value, bool) or _ONLY_A_VARIABLE.fullmatch(str(value)):
        return value
    if _HOLDS_SECRETS.intersection(path) or (isinstance(value, str) and path and _IS_SECRET.search(path[-1])):
        return MASK
    if not isinstance(value, str):
        return value
    text = _IN_TEXT.sub(MASK, _PATH_OF_A_URL.sub(rf"\1{MASK}", value[: 2 * MAX_TEXT_CHARS]))
    return text[:MAX_TEXT_CHARS] + "…" * (len(value) > MAX_TEXT_CHARS)
