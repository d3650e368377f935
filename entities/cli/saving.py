"""Writing the file that a command was asked for: whole or not at all, and for its owner's eyes only."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from entities.base.errors import UserError


def destination(given: Path | None, default_name: str, *, force: bool) -> Path:
    path = given or Path()
    path = path / default_name if path.is_dir() else path
    if path.exists() and not force:
        raise UserError(f"{path} exists. Name another file, or pass --force.")
    return path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """An empty file, which takes the place of `path` if the block ends well."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            (partial := Path(folder, "partial").resolve()).touch(0o600)
            yield partial
            partial.replace(path)
    except OSError as error:
        raise UserError(f"Can't write {path}: {error.strerror}.") from None
