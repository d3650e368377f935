"""Puts the ZIPs of ended recordings in their Entities' folders."""

import logging
import os
from pathlib import Path

from entities.capabilities.recording import spans
from entities.capabilities.recording.settings import Recorder
from entities.capabilities.recording.spans import Recording
from entities.interface import Home, Services, StoreUnavailable, Tx, UserError, load_declaration

log = logging.getLogger(__name__)

FOLDER = "recordings"


def path_of(home: Home, recording: Recording) -> Path:
    return home.folder(recording.entity) / FOLDER / recording.file_name


def drop_saved(tx: Tx, folder: Path, entity: str) -> None:
    """For when events have changed. Each ZIP is saved again when the fleet next stops or starts."""
    tx.run("UPDATE recordings SET saved = 0 WHERE entity = ?", entity)
    for saved in (folder / FOLDER).glob("*.zip"):
        saved.unlink(missing_ok=True)


async def save(site: Services, recording: Recording) -> None:
    """The file appears whole or not at all, and saving twice does no harm."""
    from entities.capabilities.recording import zipping
    from entities.services.scratch import scratch

    if (entity := await site.store.read(load_declaration, recording.entity)) is None:
        return
    path = path_of(site.home, recording)
    try:
        with scratch(site.home) as folder:
            await zipping.write(site, entity, recording, staged := folder / path.name)
            with staged.open("rb") as file:
                os.fsync(file.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(path)
        for dropped in await site.store.write(
            spans.mark_saved, recording, entity.section(Recorder).max_sessions_kept
        ):
            path_of(site.home, dropped).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Can't write {path}: {error.strerror}. The recording is still in the store."
        ) from None


async def save_ended(site: Services, *, cut: bool = False) -> None:
    """For the supervisor, which with `cut` is stopping the fleet. What is not saved now is saved at the next start."""
    try:
        if cut:
            await site.store.write(spans.cut)
        for recording in await site.store.read(spans.unsaved):
            try:
                await save(site, recording)
            except Exception:  # it must hold up neither the others nor the fleet's stop
                log.exception("recording %d of %s was not saved", recording.number, recording.entity)
    except StoreUnavailable as error:
        log.warning("recordings were not saved, as the store is unavailable: %s", error)
