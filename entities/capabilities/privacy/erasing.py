"""Erases a selection from one Entity, in short transactions. After a crash it finds what is left, and goes on.

What leads to other data goes last: a person's turns in a room are known by their rows in the inbox.
"""

import asyncio
import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from entities.base import attachments
from entities.capabilities.archive.tables import Table
from entities.capabilities.privacy import finding, parts
from entities.capabilities.privacy.finding import EVENTS_AT_ONCE, IN_PLACE, PARKED, Found, key_of, marks
from entities.interface import Place, Selection, Services, Tx, Unreachable, UserError, actors, inbox
from entities.runtime.entity import Entity
from entities.runtime.supervisor import Supervisor
from entities.services.site import SUPERVISOR
from entities.store import approvals, log
from entities.store.batches import batches
from entities.tools.personal_data import TRASH
from entities.turn import error_log

TRANSACTION_SECONDS = 0.2
LEAVING_SECONDS = 10

Step = Callable[[Tx], bool | None]
"""It returns True to be taken again."""


class Erasing:
    def __init__(self, site: Services, selection: Selection, tables: Mapping[str, Table]) -> None:
        self._site, self._it, self._entity, self._tables = site, selection, selection.entity, tables
        self._workers = sorted(actors.of_entity(selection.entity))
        self._is_fenced = False

    async def run(self) -> bool:
        """Return whether it found any turns."""
        store = self._site.store
        own = await store.read(finding.places, self._it)
        self._it = it = replace(self._it, places=own)
        derived = [
            each for some in await store.read(lambda tx: parts.call("places", tx, it)) for each in some
        ]
        if it.ids and (derived or own):
            await self._take([partial(self._park, [*derived, *own])])
        first, last = [
            [await store.read(finding.resolve, it, place) for place in some] for some in (derived, own)
        ]
        files, kept_files = await store.read(finding.files_of, it.entity, [*first, *last])
        await self._take(
            [
                partial(self._remove_files, files.keys() - kept_files, [*first, *last]),
                *(step for each in first for step in (*self._erase_events(each), *self._erase_items(each))),
                *(step for each in last for step in self._erase_events(each)),
                lambda tx: any(parts.call("erase", tx, it)),
                *(step for each in last for step in self._erase_items(each)),
                self._erase_rows,
            ]
        )
        is_found = any(each.seqs or each.items for each in (*first, *last))
        if it.ids and is_found:
            await self._restart(gently=True)
        return is_found

    async def _take(self, steps: Sequence[Step]) -> None:
        left = deque(steps)

        def take_some(tx: Tx) -> None:
            for actor in self._workers:
                actors.lock(tx, actor)
            until = time.monotonic() + TRANSACTION_SECONDS
            while left:
                if not left[0](tx):
                    left.popleft()
                if time.monotonic() >= until:
                    return

        while left:
            await self._site.store.write(take_some)
            if self._is_fenced:
                self._is_fenced = False
                await self._restart(gently=False)

    async def _restart(self, *, gently: bool) -> None:
        """An awake Entity has recent events in its memory, and may have a browser or a command of theirs open."""
        fleet = self._site.fleet
        for actor in self._workers:
            with suppress(Unreachable):
                if not (gently and await fleet.peek(actor, Entity).make_room(True)):
                    await fleet.peek(actor, Entity).stop()
                await fleet.peek(SUPERVISOR, Supervisor).until_gone(actor, LEAVING_SECONDS)
            fleet.nudge(actor)

    def _fence(self, tx: Tx) -> None:
        self._is_fenced = True
        actors.fence_all(tx, self._entity)
        for actor in self._workers:
            inbox.release(tx, actor)

    def _park(self, places: Sequence[Place], tx: Tx) -> None:
        turns = {place[:3]: place.turns for place in places}
        sql = "SELECT actor, owner, conversation, number, id, held FROM inbox WHERE entity = ? AND due_at IS NOT NULL"
        for row in tx.all(sql, self._entity):
            ids = turns.get((row["actor"], row["owner"], row["conversation"]), ())
            if ids is None or row["id"] in ids:
                if row["held"]:
                    self._fence(tx)
                tx.run("UPDATE inbox SET due_at = ? WHERE number = ?", PARKED, row["number"])
                approvals.withdraw(tx, row["number"])

    def _remove_files(self, ids: set[str], found: Sequence[Found], tx: Tx) -> None:
        it = self._it
        for path in filter(None, (attachments.path_of(it.folder, id) for id in ids)):
            it.remove(path)
        for id in it.everything_of:
            for path in attachments.folders_of(it.folder, id):
                it.remove(path)
        seqs = {
            seq for each in found if each.place.actor == actors.entity_actor(it.entity) for seq in each.seqs
        }
        for path in it.folder.glob(f"{error_log.FILE}*") if seqs else ():
            _drop_lines(path, seqs)

    def _erase_events(self, found: Found) -> Iterator[Step]:
        """Summaries go before, so that a crash can't leave one, and after, in case one was written meanwhile."""
        if found.seqs:
            yield partial(self._drop_summaries, found)
            for start in range(0, len(found.seqs), EVENTS_AT_ONCE):
                yield partial(self._delete, found.place, found.seqs[start : start + EVENTS_AT_ONCE])
            yield partial(self._drop_summaries, found)

    def _delete(self, place: Place, seqs: Sequence[int], tx: Tx) -> None:
        where, given = f"WHERE actor = ? AND seq IN {marks(seqs)}", (place.actor, *seqs)
        bodies = tx.column(f"SELECT body FROM events {where} ORDER BY seq", *given)
        parts.call("erase_events", tx, self._it, place, [json.loads(body) for body in bodies])
        tx.run(f"DELETE FROM events {where}", *given)
        tx.run(
            f"DELETE FROM cut_results WHERE entity = ? AND owner = ? AND conversation = ? AND seq IN {marks(seqs)}",
            *(self._entity, place.owner, place.conversation, *seqs),
        )
        tx.run("UPDATE actors SET rewrites = rewrites + 1 WHERE name = ?", place.actor)

    def _drop_summaries(self, found: Found, tx: Tx) -> None:
        """The conversation then loads from its last reset, and is summarised again when it needs to be."""
        place, key = found.place, key_of(self._entity, found.place)
        if self._it.ids and tx.one(
            f"SELECT 1 FROM inbox WHERE {IN_PLACE} AND due_at IS NOT NULL AND held = 1", *key
        ):
            self._fence(tx)  # someone else's turn has read what goes
        sql = f"SELECT body FROM events WHERE {IN_PLACE} AND type = 'compacted' ORDER BY seq"
        events = [json.loads(body) for body in tx.column(sql, *key)]
        resets = [event["seq"] for event in events if finding.is_reset(event)]
        end = min((seq for seq in resets if seq > found.seqs[-1]), default=float("inf"))
        stale = [event["seq"] for event in events if event["summary"] and found.seqs[0] < event["seq"] < end]
        for _, some in batches(stale):
            self._delete(place, some, tx)
            log.set_checkpoint(tx, place.actor, *key[:3], max(resets, default=0))

    def _erase_items(self, found: Found) -> Iterator[Step]:
        def delete(numbers: Sequence[int], tx: Tx) -> None:
            tx.run(f"DELETE FROM inbox WHERE number IN {marks(numbers)}", *numbers)

        def close_if_empty(tx: Tx) -> None:
            where, key = (
                "WHERE entity = ? AND owner = ? AND conversation = ?",
                key_of(self._entity, found.place)[:3],
            )
            if not tx.one(f"SELECT 1 FROM events {where} LIMIT 1", *key):
                for name, table in self._tables.items():
                    if name not in ("events", "inbox") and {"owner", "conversation"} <= table.columns.keys():
                        tx.run(f'DELETE FROM "{name}" {where}', *key)

        yield close_if_empty
        yield from (partial(delete, some) for _, some in batches(found.items))

    def _erase_rows(self, tx: Tx) -> None:
        """From every other table that says whose a row is, also one whose capability is not installed."""
        for name, table in self._tables.items() if self._it.everything_of else ():
            condition, given = finding.theirs(table, self._it.ids)
            if condition and name not in ("events", "inbox"):
                tx.run(f'DELETE FROM "{name}" WHERE entity = ? AND ({condition})', self._entity, *given)


def _drop_lines(path: Path, seqs: set[int]) -> None:
    lines = path.read_bytes().splitlines(keepends=True)
    kept = [
        line
        for line in lines
        if not ((named := re.search(rb" event (\d+),", line)) and int(named[1]) in seqs)
    ]
    if kept != lines:
        (staged := path.with_name(".staged")).write_bytes(b"".join(kept))
        staged.replace(path)


async def empty_trash(site: Services) -> None:
    """A sandbox may hold folders that are closed to their owner, or too deep for Python."""
    if (trash := site.home.root / TRASH).exists():
        for command in (("chmod", "-R", "u+rwx"), ("rm", "-rf")):
            await (await asyncio.create_subprocess_exec(*command, trash)).wait()
        if trash.exists():
            raise UserError(f"{trash} can't be deleted. Delete it by hand.")
