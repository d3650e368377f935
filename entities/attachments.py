"""Files that people and tools hand each other. Events name them, and the Entity's folder holds them."""

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from entities.errors import NotFound, TooLarge

FOLDER = "files"
MAX_BYTES = 20_000_000
KEPT_BYTES = 1_000_000_000
KEPT_FILES = 2000
"""Past either, an Entity's oldest files make room."""
MAX_PER_MESSAGE = 10
MAX_NAME_CHARS = 120

_ID = re.compile(r"[0-9a-f]{24}")
_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]{1,60}/[a-z0-9.+-]{1,100}")


@dataclass(frozen=True, slots=True)
class Attachment:
    id: str
    name: str
    media_type: str
    size: int
    voice_seconds: float | None = None
    """Set for a voice note, which a chat plays in place. That takes Opus in an Ogg file."""
    text: str | None = None
    """What the model reads of a file that it was sent: the text in it, or the words spoken."""


def keep(
    folder: Path, name: str, data: bytes, media_type: str | None = None, *, voice_seconds: float | None = None
) -> Attachment:
    """Store a file in an Entity's folder. This blocks. The same bytes again give the same id."""
    from mimetypes import guess_type

    name = plain_name(name)
    if len(data) > MAX_BYTES:
        raise TooLarge(too_large(name))
    media_type = (media_type or guess_type(name)[0] or "").partition(";")[0].strip().lower()
    id, files = sha256(data).hexdigest()[:24], folder / FOLDER
    files.mkdir(parents=True, exist_ok=True)
    _make_room(files, len(data))
    descriptor, staged = tempfile.mkstemp(dir=files, prefix=".staged-")
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    os.replace(staged, files / id)
    known = media_type if _MEDIA_TYPE.fullmatch(media_type) else "application/octet-stream"
    return Attachment(id, name, known, len(data), voice_seconds)


def read(folder: Path, id: str) -> bytes:
    """This blocks."""
    if _ID.fullmatch(id):
        with suppress(FileNotFoundError):
            return (folder / FOLDER / id).read_bytes()
    raise NotFound("There is no such file. Old ones are removed to make room for new ones.")


def plain_name(name: str) -> str:
    """The last part of a path, on one line. A long name keeps its end, which says what kind of file it is."""
    last = re.split(r"[/\\]", name)[-1]
    return "".join(filter(str.isprintable, last))[-MAX_NAME_CHARS:].strip() or "file"


def too_large(name: str) -> str:
    return f"{plain_name(name)} is larger than {MAX_BYTES // 10**6} MB, which is the limit for a file."


def _make_room(files: Path, size: int) -> None:
    held = []
    for path in files.iterdir():
        with suppress(FileNotFoundError):
            held.append(((status := path.stat()).st_mtime, status.st_size, path))
    for count, (_, other, path) in enumerate(sorted(held, reverse=True), 2):
        if (size := size + other) > KEPT_BYTES or count > KEPT_FILES:
            path.unlink(missing_ok=True)
