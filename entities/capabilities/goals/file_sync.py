"""Keeps the store, `.code_tasks/` and the readable copies in step. The coder has one."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from entities.capabilities.execution.interface import Execution
from entities.capabilities.goals import agenda, rows, rules, wording
from entities.capabilities.goals.folder import Damaged, Folder
from entities.capabilities.goals.record import ACTIVE, PROGRESS_FOLDER, RECEIPTS_KEPT, Goal, Receipt
from entities.interface import FencedTx, FencedWriter, ToolError, inbox

log = logging.getLogger(__name__)

RECEIPTS_PER_PAGE = RECEIPTS_KEPT // 2
"""So a receipt is on a page well before it leaves the record."""


class GoalFileSync:
    def __init__(self, writer: FencedWriter, redact: Callable[[str], str]) -> None:
        self._writer, self._entity, self._redact = writer, writer.entity, redact
        self.folder = Folder(writer.site.home, writer.entity, writer.epoch)
        self._filed: dict[str, int] = {}
        self._unpublished: dict[str, Goal] = {}
        self._filing, self._publishing = asyncio.Lock(), asyncio.Lock()

    async def open(self) -> None:
        await asyncio.to_thread(self.folder.make_staging)
        await self._writer.write(lambda _: None)
        await asyncio.to_thread(self.folder.evict_predecessors)
        await self.take_stock()

    async def take_stock(self) -> None:
        """Take a newer or unknown file as the truth, and set a damaged one aside. `file` rewrites the rest."""
        async with self._filing:
            self._filed.clear()
            known = await self._writer.read(lambda tx: rows.revisions(tx, self._entity))
            found = await asyncio.to_thread(self._read_all, known)
            if found:
                await self._writer.write(partial(self._adopt, found))

    async def file(self) -> None:
        """Replace each record that is behind the store. One that can't be written is tried again next time."""
        async with self._filing:
            current = await self._writer.read(lambda tx: rows.revisions(tx, self._entity))
            for task_id in [id for id, revision in current.items() if self._filed.get(id) != revision]:
                if goal := await self._writer.read(partial(rows.find, entity=self._entity, task_id=task_id)):
                    self._unpublished[task_id] = goal
                    try:
                        await self._archive(goal)
                        await self._write(goal)
                    except OSError as error:
                        log.error("the record of goal %s can't be written: %s", task_id, error)

    async def publish(self, workspace: Callable[[Goal], Execution]) -> None:
        """Write the readable copies. Nothing depends on them."""
        async with self._publishing:
            goals, self._unpublished = self._unpublished, {}
            for goal in goals.values():
                try:
                    if goal.task_record.startswith(f"{PROGRESS_FOLDER}/"):
                        await workspace(goal).write(f"{PROGRESS_FOLDER}/.gitignore", b"*\n", expect="")
                    text = self._redact(wording.page(goal))
                    await workspace(goal).write(goal.task_record, text.encode(errors="replace"))
                except ToolError as error:
                    log.warning("the progress of goal %s can't be written: %s", goal.task_id, error)

    async def _write(self, goal: Goal) -> None:
        """A thread can't be cancelled. Wait for it, or it could replace a later revision."""
        writing = asyncio.ensure_future(asyncio.to_thread(self.folder.write, goal))
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            await asyncio.gather(writing, return_exceptions=True)
            raise
        self._filed[goal.task_id] = goal.revision

    async def _archive(self, goal: Goal) -> None:
        pages = goal.sequence // RECEIPTS_PER_PAGE
        first = pages
        while first and not await asyncio.to_thread(self.folder.has_page, goal.task_id, first - 1):
            first -= 1
        for page in range(first, pages):
            read = partial(rows.receipts, goal=goal, after=page * RECEIPTS_PER_PAGE, limit=RECEIPTS_PER_PAGE)
            await asyncio.to_thread(self.folder.write_page, goal.task_id, page, await self._writer.read(read))

    def _read_all(self, known: dict[str, int]) -> list[tuple[Goal, list[Receipt]]]:
        found = []
        for name in self.folder.names():
            try:
                goal = self.folder.read(name)
            except FileNotFoundError:
                continue
            except (Damaged, IsADirectoryError, PermissionError) as error:
                place = self.folder.set_aside(name, str(error), self._writer.site.clock())
                log.error("a damaged goal record was set aside as %s: %s", place, error)
                continue
            if goal.revision > known.get(name, -1):
                found.append((goal, [*self.folder.archived_receipts(name), *goal.receipts]))
            else:
                self._filed[name] = goal.revision
        return found

    def _adopt(self, found: list[tuple[Goal, list[Receipt]]], fenced: FencedTx) -> None:
        for filed, receipts in found:
            goal, stored = filed.model_copy(deep=True), rows.find(fenced.tx, self._entity, filed.task_id)
            if stored and stored.step:
                inbox.cancel(fenced.tx, fenced.actor, stored.origin.owner, stored.step.id)
            goal.revision = max(goal.revision, stored.revision if stored else 0)
            rules.restore(goal)
            if filed.status in ACTIVE and goal.status not in ACTIVE:
                goal.report = wording.report(goal)
                agenda.tell(fenced.tx, goal, "report", goal.report, fenced.now)
            rows.keep_receipts(fenced.tx, goal, receipts)
            rows.save(fenced.tx, goal, fenced.now)
        agenda.advance(fenced.tx, self._entity, fenced.now)
