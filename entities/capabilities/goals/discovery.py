"""Notices records in the home that the store does not have, and has their coders take them in."""

import asyncio
import logging
import uuid
from contextlib import suppress

from entities.capabilities.goals import agenda, rows
from entities.capabilities.goals.folder import Damaged, Folder, SetAside, entities_with_records
from entities.capabilities.goals.rows import coder_actor
from entities.interface import Services, StoreUnavailable, Tx, inbox
from entities.store.declarations import revision

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 20.0
_PREFIX = "stock/"


async def recover_fleet(site: Services) -> None:
    """For when the fleet starts: wake each coder whose folder differs from the store in any way."""
    for entity in await asyncio.to_thread(entities_with_records, site.home):
        try:
            known = await site.store.read(rows.revisions, entity)
            if await asyncio.to_thread(_filed, Folder(site.home, entity)) != known:
                await _ask(site, entity)
        except (StoreUnavailable, OSError) as error:
            log.warning("the goal records of %s can't be compared with the store: %s", entity, error)


async def pick_up(site: Services, entity: str | None) -> list[SetAside]:
    """For before a listing: wait until unknown records are taken in. Return those that were set aside."""
    entities = [entity] if entity else await asyncio.to_thread(entities_with_records, site.home)
    folders = {id: Folder(site.home, id) for id in entities}
    filed = await asyncio.to_thread(lambda: {id: set(folder.names()) for id, folder in folders.items()})
    unknown = await site.store.read(
        lambda tx: [id for id in filed if filed[id] - rows.revisions(tx, id).keys()]
    )
    asked = [id for id in unknown if await _ask(site, id)]
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            for id in asked:
                while await site.store.read(_is_asked, id):
                    await asyncio.sleep(0.05)
    return await asyncio.to_thread(lambda: [one for folder in folders.values() for one in folder.damaged()])


def _filed(folder: Folder) -> dict[str, int] | None:
    with suppress(Damaged, IsADirectoryError, PermissionError):
        return {name: folder.read(name).revision for name in folder.names()}
    return None


async def _ask(site: Services, entity: str) -> bool:
    def ask(tx: Tx) -> bool:
        declared = revision(tx, entity) is not None
        if declared and not _is_asked(tx, entity):
            agenda.errand(tx, entity, f"{_PREFIX}{uuid.uuid4().hex}", site.clock(), take_stock=True)
        return declared

    if asked := await site.store.write(ask):
        site.fleet.nudge(coder_actor(entity))
    return asked


def _is_asked(tx: Tx, entity: str) -> bool:
    sql = "SELECT 1 FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND kind = ? AND id LIKE ?"
    return bool(tx.one(sql, coder_actor(entity), inbox.TIMER, f"{_PREFIX}%"))
