"""Writes a folder to start from."""

from collections.abc import Iterator
from pathlib import Path

import configs
from entities.base.errors import UserError

_IGNORED = "# Keys go in .env in this folder, as NAME=value.\n.env\n"


def write_starter(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was written. One that exists is left as it is."""
    shipped = configs.folder()
    texts = {
        str(file.relative_to(shipped)): file.read_text("utf-8") for file in sorted(shipped.rglob("*.yaml"))
    }
    try:
        for name, text in (texts | {".gitignore": _IGNORED}).items():
            (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
            yield file, _create(file, text)
    except OSError as error:
        raise UserError(f"Can't write {error.filename or folder}: {error.strerror}") from None


def _create(file: Path, text: str) -> bool:
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    return True
