"""`populace backup`, `restore` and `rotate-key`. They open the home and the store themselves."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from entities.base.errors import StoreUnavailable, UserError
from entities.base.home import Home
from entities.cli.saving import destination, staged
from entities.cli.terminal import moment, one_line

if TYPE_CHECKING:
    from entities.capabilities.backup.format import Backup


def backup(
    file: Annotated[Path | None, typer.Argument(help="Default: populace-DATE-TIME.backup.zip")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write the fleet's store and home, secrets included, to one file. The fleet may be running."""
    from entities.capabilities.backup.taking import take
    from entities.store.connecting import connect

    home = _home_of_a_fleet()
    path = destination(file, time.strftime("populace-%Y%m%d-%H%M%S.backup.zip"), force=force)
    if path.resolve().is_relative_to(home.root.resolve()):
        raise UserError(f"{path} is in the home, where an erasure would not reach it. Name another place.")
    store = connect(home.root, home.database_url(os.environ))
    try:
        with _explained(), staged(path) as partial:
            taken = take(store, home, os.environ, partial)
    finally:
        store.disconnect()
    _report(taken, f"Backed up {home.root} to {path}")


def restore(file: Annotated[Path, typer.Argument(help="A file from `populace backup`.")]) -> None:
    """Restore a backup into a new home, and an empty database if there is one. All of it is restored, or nothing."""
    from entities.capabilities.backup import restoring

    home = Home.of(os.environ)
    with _explained():
        file.stat()
        restored = restoring.restore(home, os.environ, file)
    _report(restored, f"Restored the fleet of {moment(restored.taken_at)} into {home.root}")
    print("Stop the old fleet if it still runs, and start this one with `populace up` or `populace deploy`.")


def rotate_key(
    force: Annotated[bool, typer.Option("--force", help="Go on although some secrets don't open.")] = False,
) -> None:
    """Encrypt the stored secrets under a new key: POPULACE_NEW_SECRET_KEY, or a random one. Stop the fleet first."""
    from entities.capabilities.backup.rotating import NEW, OLD, rotate
    from entities.cli.stopped import is_stopped, with_store

    if not is_stopped(home := _home_of_a_fleet()):
        raise UserError("Stop the fleet first, with Ctrl-C or `populace down`, and unset POPULACE_URL.")
    with _explained():
        rotated = with_store(home, lambda store, _: rotate(store, home, os.environ, force=force))
    print(f"The key is rotated. Secrets encrypted again: {rotated.count:,}.")
    if rotated.unreadable:
        print(f"note: {rotated.unreadable:,} did not open, and must be saved again.")
    if os.environ.get(OLD):
        print(f"Now set {OLD} to the value of {NEW} on every node, and start the fleet.")


def _home_of_a_fleet() -> Home:
    if not (home := Home.of(os.environ)).read("fleet"):
        raise UserError(
            f"No fleet was started from {home.root}. Run this where the home is, with POPULACE_HOME."
        )
    return home


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        raise UserError(f"The store can't be used. {error}") from None
    except OSError as error:
        raise UserError(f"Can't use {error.filename or 'a file'}: {error.strerror}.") from None


def _report(backup: "Backup", done: str) -> None:
    for note in backup.notes:
        print(f"note: {one_line(note, 4000)}")
    print(f"{done} ({backup.line()}).")


COMMANDS = {"backup": backup, "restore": restore, "rotate-key": rotate_key}
