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
    saving.drop_saved(tx, folder, entity)
