from collections.abc import Collection
from functools import partial
from pathlib import Path

from entities.capabilities.recording import resuming, saving, spans
from entities.interface import Eraser, Tx

on_item = resuming.fork
on_change = spans.follow_settings
on_fleet_start = saving.save_ended
on_fleet_stop = partial(saving.save_ended, cut=True)


def on_forget(tx: Tx, folder: Path, entity: str, owners: Collection[str] | None, eraser: Eraser) -> None:
    """A ZIP is made from the events, and is saved again when the fleet next stops or starts."""
    tx.run("UPDATE recordings SET saved = 0 WHERE entity = ?", entity)
    for saved in (folder / saving.FOLDER).glob("*.zip"):
        saved.unlink(missing_ok=True)
