"""Puts the ZIPs of ended recordings in their Entities' folders."""

import logging
import os
from pathlib import Path

from entities.catalog.read import load_declaration
from entities.errors import UserError
from entities.home import Home
from entities.recording import spans
from entities.recording.settings import Recorder
from entities.recording.spans import Recording
from entities.site import Site
from entities.store.database import StoreUnavailable

log = logging.getLogger(__name__)

FOLDER = "recordings"


def path_of(home: Home, recording: Recording) -> Path:
    return home.folder(recording.entity) / FOLDER / recording.file_name


async def save(site: Site, recording: Recording) -> None:
    """The file appears whole or not at all, and saving twice does no harm."""
    from entities.archive.scratch import scratch
    from entities.recording import zipping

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


async def save_ended(site: Site, *, cut: bool = False) -> None:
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
