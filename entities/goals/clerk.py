"""Keeps the store, `.code_tasks/` and the readable copies in step. The coder has one."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from entities.execution.interface import Execution
from entities.goals import agenda, rows, rules, wording
from entities.goals.folder import Damaged, Folder
from entities.goals.record import ACTIVE, PROGRESS_FOLDER, RECEIPTS_KEPT, Goal, Receipt
from entities.journal import Journal, Page
from entities.store import inbox
from entities.tools.tool import ToolError

log = logging.getLogger(__name__)

RECEIPTS_PER_PAGE = RECEIPTS_KEPT // 2
"""So a receipt is on a page well before it leaves the record."""


class Clerk:
    def __init__(self, journal: Journal, redact: Callable[[str], str]) -> None:
        self._journal, self._entity, self._redact = journal, journal.entity, redact
        self.folder = Folder(journal.site.home, journal.entity, journal.epoch)
        self._filed: dict[str, int] = {}
        self._unpublished: dict[str, Goal] = {}
        self._filing, self._publishing = asyncio.Lock(), asyncio.Lock()

    async def open(self) -> None:
        await asyncio.to_thread(self.folder.make_staging)
        await self._journal.write(lambda _: None)
        await asyncio.to_thread(self.folder.evict_predecessors)
        await self.take_stock()

    async def take_stock(self) -> None:
        """Take a newer or unknown file as the truth, and set a damaged one aside. `file` rewrites the rest."""
        async with self._filing:
            self._filed.clear()
            known = await self._journal.read(lambda tx: rows.revisions(tx, self._entity))
            found = await asyncio.to_thread(self._read_all, known)
            if found:
                await self._journal.write(partial(self._adopt, found))

    async def file(self) -> None:
        """Replace each record that is behind the store. One that can't be written is tried again next time."""
        async with self._filing:
            current = await self._journal.read(lambda tx: rows.revisions(tx, self._entity))
            for task_id in [id for id, revision in current.items() if self._filed.get(id) != revision]:
                if goal := await self._journal.read(partial(rows.find, entity=self._entity, task_id=task_id)):
                    self._unpublished[task_id] = goal
                    try:
                        await self._archive(goal)
                        await self._write(goal)
                    except OSError as error:
                        log.error("the record of goal %s can't be written: %s", task_id, error)

    async def publish(self, workspace: Callable[[], Execution]) -> None:
        """Write the readable copies. Nothing depends on them."""
        async with self._publishing:
            goals, self._unpublished = self._unpublished, {}
            for goal in goals.values():
                try:
                    if goal.task_record.startswith(f"{PROGRESS_FOLDER}/"):
                        await workspace().write(f"{PROGRESS_FOLDER}/.gitignore", b"*\n", expect="")
                    text = self._redact(wording.page(goal))
                    await workspace().write(goal.task_record, text.encode(errors="replace"))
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
            await asyncio.to_thread(
                self.folder.write_page, goal.task_id, page, await self._journal.read(read)
            )

    def _read_all(self, known: dict[str, int]) -> list[tuple[Goal, list[Receipt]]]:
        found = []
        for name in self.folder.names():
            try:
                goal = self.folder.read(name)
            except FileNotFoundError:
                continue
            except (Damaged, IsADirectoryError, PermissionError) as error:
                place = self.folder.set_aside(name, str(error), self._journal.site.clock())
                log.error("a damaged goal record was set aside as %s: %s", place, error)
                continue
            if goal.revision > known.get(name, -1):
                found.append((goal, [*self.folder.archived_receipts(name), *goal.receipts]))
            else:
                self._filed[name] = goal.revision
        return found

    def _adopt(self, found: list[tuple[Goal, list[Receipt]]], page: Page) -> None:
        for filed, receipts in found:
            goal, stored = filed.model_copy(deep=True), rows.find(page.tx, self._entity, filed.task_id)
            if stored and stored.step:
                inbox.cancel(page.tx, page.actor, stored.origin.owner, stored.step.id)
            goal.revision = max(goal.revision, stored.revision if stored else 0)
            rules.restore(goal)
            if filed.status in ACTIVE and goal.status not in ACTIVE:
                goal.report = wording.report(goal)
                agenda.tell(page.tx, goal, "report", goal.report, page.now)
            rows.keep_receipts(page.tx, goal, receipts)
            rows.save(page.tx, goal, page.now)
        agenda.advance(page.tx, self._entity, page.now)
