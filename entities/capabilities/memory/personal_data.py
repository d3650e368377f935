"""A person's memories, journal entries and part of the search index, and the copies that other turns were given."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import regex

from entities.capabilities.memory import forgetting, memories, notebook, past
from entities.capabilities.memory.erasing import Eraser
from entities.capabilities.memory.index import lock
from entities.capabilities.memory.memories import Memory
from entities.interface import Place, Selection, Tx, entity_actor, to_json
from entities.store.patterns import like

ERASED = "[erased]"
MEMORIES_AT_ONCE, SOUGHT_AT_ONCE = 200, 10
MIN_SOUGHT_CHARS = 12
"""A shorter text may be anyone's, and is taken only from the lines that show its memory."""


class _Copies(Eraser):
    """Finds these memories where they were shown, or repeated word for word."""

    def __init__(self, gone: Sequence[Memory]) -> None:
        self._titles = tuple(f"Memory {memory.id} (" for memory in gone)
        texts = {form for each in gone for form in (each.text, " ".join(each.text.split()))}
        texts = {text for text in texts if len(text) >= MIN_SOUGHT_CHARS}
        lines = (f"^{regex.escape(title)}.*" for title in self._titles)
        self._whole = regex.compile(
            "|".join([*lines, *map(regex.escape, sorted(texts, key=len)[::-1])]), regex.MULTILINE
        )
        self._codes = set()
        plain = (max(regex.split(r'["\\\x00-\x1f]', text), key=len)[:60] for text in texts)
        self.patterns = [f"%{like(each)}%" for each in (*self._titles, *plain)]

    def text(self, text: str, *, told: bool = False) -> str:
        return str(self._whole.sub(ERASED, text))

    def record(self, record: dict[str, Any], *, told: bool = False) -> dict[str, Any]:
        if notes := record.get("notes"):
            record = record | {
                "notes": {key: notes[key] for key in notes if not key.startswith(self._titles)}
            }
        return super().record(record)

    def among(self, column: str) -> str:
        return " OR ".join([f"{column} LIKE ? ESCAPE '!'"] * len(self.patterns))


def erase_events(tx: Tx, it: Selection, place: Place, events: Sequence[Mapping[str, Any]]) -> None:
    lock(tx, it.entity)
    lines = [past.PastEvent.of(to_json(event)) for event in events]
    if place.actor == entity_actor(it.entity):
        indexed = past.progress(tx, it.entity)
        past.index(tx, it.entity).remove({line.seq: line.terms for line in lines if line.seq <= indexed})
    tx.many(
        "DELETE FROM forgotten_turns WHERE entity = ? AND owner = ? AND turn = ?",
        [(it.entity, place.owner, turn) for turn in {line.turn for line in lines}],
    )
    if it.conversation is not None:
        saved = memories.load(
            tx, it.entity, {id for line in lines if line.tool == "remember" for id in line.memories}
        )
        _erase_memories(tx, it, [each for each in saved if each.owner in it.ids or each.person in it.ids])
    if it.ids and (written := _journalled(events)):
        notebook.blank(
            it.folder / notebook.JOURNAL,
            lambda entry: entry.is_with([place.owner]) and _flat(entry.text) in written,
        )


def _journalled(events: Sequence[Mapping[str, Any]]) -> set[str]:
    found = set()
    for call in (
        call for event in events for call in event.get("calls", ()) if call["name"] == "write_journal"
    ):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            found.add(_flat(json.loads(call["arguments"])["content"]))
    return found


def _flat(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def erase(tx: Tx, it: Selection) -> bool:
    lock(tx, it.entity)
    ids = it.everything_of
    sql = "SELECT number FROM memories WHERE entity = ? AND text IS NOT NULL AND (saved_at < ?"
    sql += " OR owner = ? OR person = ?" * len(ids) + f") LIMIT {MEMORIES_AT_ONCE}"
    given = [id for id in ids for _ in ("owner", "person")]
    if some := memories.load(tx, it.entity, tx.column(sql, it.entity, it.memories_before, *given)):
        sought = [place for place, each in enumerate(some) if _has_copies(it, each)]
        _erase_memories(tx, it, some[: sought[SOUGHT_AT_ONCE]] if len(sought) > SOUGHT_AT_ONCE else some)
        return True
    for id in ids:  # the rows stay, since a number is never used twice
        sql = "UPDATE memories SET owner = '', person = '' WHERE entity = ? AND (owner = ? OR person = ?)"
        tx.run(sql, it.entity, id, id)
    if ids or it.memories_before:
        oldest = f"{datetime.fromtimestamp(max(it.memories_before, 0), UTC):%Y-%m-%d}"
        notebook.blank(
            it.folder / notebook.JOURNAL,
            lambda entry: entry.is_with(ids) or (notebook.WITH in entry.heading and entry.heading < oldest),
        )
    _erase_searches(tx, it)
    return False


def _has_copies(it: Selection, memory: Memory) -> bool:
    """In conversations that stay."""
    return bool(it.ids) and (memory.shared or memory.owner not in it.everything_of)


def _erase_memories(tx: Tx, it: Selection, gone: Sequence[Memory]) -> None:
    for memory in gone:
        memories.rewrite(tx, it.entity, memory, None)
    if not (sought := [memory for memory in gone if _has_copies(it, memory)]):
        return
    copies = _Copies(sought)
    given = [it.entity, *copies.patterns]
    forgetting.erase_events(
        tx, copies, set(), f"entity = ? AND type <> 'message' AND ({copies.among('body')})", given
    )
    for table, column, key in (("inbox", "reply", "number"), ("cut_results", "text", "seq")):
        where = f"WHERE entity = ? AND {key} = ? AND {column} = ?"
        for row in tx.all(
            f"SELECT {key}, {column} FROM {table} WHERE entity = ? AND ({copies.among(column)})", *given
        ):
            text = to_json(copies.value(json.loads(row[column])))
            tx.run(f"UPDATE {table} SET {column} = ? {where}", text, it.entity, row[key], row[column])


def _erase_searches(tx: Tx, it: Selection) -> None:
    """What `search_past_conversations` found in these places is a copy of it."""
    sql = "SELECT actor, seq, body FROM events WHERE entity = ? AND owner = ? AND type = 'tool_result' AND body LIKE ?"
    for owner in {place.owner for place in it.places}.difference(it.everything_of):
        signs = [f", in {place.conversation}] " for place in it.places if place.owner == owner]
        for row in tx.all(sql, it.entity, owner, '%"tool":"search_past_conversations"%'):
            if any(sign in (event := json.loads(row["body"]))["text"] for sign in signs):
                key = (row["actor"], row["seq"])
                tx.run(
                    "UPDATE events SET body = ? WHERE actor = ? AND seq = ?",
                    to_json(event | {"text": ERASED}),
                    *key,
                )
                tx.run("UPDATE actors SET rewrites = rewrites + 1 WHERE name = ?", row["actor"])
                tx.run(
                    "DELETE FROM cut_results WHERE entity = ? AND owner = ? AND seq = ?",
                    it.entity,
                    owner,
                    row["seq"],
                )


def export(tx: Tx, it: Selection) -> dict[str, Any]:
    entries = notebook.entries(it.folder / notebook.JOURNAL, notebook.MAX_JOURNAL_BYTES)
    return {"journal": [{"at": each.at, "text": each.text} for each in entries if each.is_with(it.ids)]}
