"""Files that people and tools hand each other. Events name them, and the Entity's folder holds them."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from entities.base.errors import NotFound, TooLarge

FOLDER = "files"
MAX_BYTES = 20_000_000
KEPT_BYTES = 1_000_000_000
KEPT_FILES = 2000
"""For each person. Past either, what they send is refused, and the oldest of what was made for them makes room."""
MAX_PER_MESSAGE = 10
MAX_NAME_CHARS = 120

_ID = re.compile(r"([0-9a-f]{16})?[0-9a-f]{24}")
"""The name of the person's folder, if it has one, and a digest."""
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
    unread: str | None = None
    """Why the model gets nothing of it but its name."""


def keep(
    folder: Path,
    person: str,
    name: str,
    data: bytes,
    media_type: str | None = None,
    *,
    voice_seconds: float | None = None,
    sent: bool = False,
) -> Attachment:
    """Store a file that this person `sent`, or that was made for them. This blocks. The same again has the same id."""
    from mimetypes import guess_type

    name = plain_name(name)
    if len(data) > MAX_BYTES:
        raise TooLarge(too_large(name))
    media_type = (media_type or guess_type(name)[0] or "").partition(";")[0].strip().lower()
    files = _folder_of(folder, person, sent=sent)
    id = files.name + sha256(data).hexdigest()[:24]
    files.mkdir(parents=True, exist_ok=True)
    surplus = [] if (files / id).exists() else _surplus(files, len(data))
    if surplus and sent:
        raise TooLarge(
            f"{name} was not taken: one person's files may be {KEPT_FILES:,}, and {KEPT_BYTES // 10**6:,} MB in all. "
            "Delete yours, or ask an Operator to."
        )
    for path in surplus:
        path.unlink(missing_ok=True)
    descriptor, staged = tempfile.mkstemp(dir=files, prefix=".staged-")
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    os.replace(staged, files / id)
    known = media_type if _MEDIA_TYPE.fullmatch(media_type) else "application/octet-stream"
    return Attachment(id, name, known, len(data), voice_seconds)


def path_of(folder: Path, id: str) -> Path | None:
    return folder / FOLDER / (found[1] or "") / id if (found := _ID.fullmatch(id)) else None


def read(folder: Path, id: str) -> bytes:
    """This blocks."""
    if path := path_of(folder, id):
        with suppress(FileNotFoundError):
            return path.read_bytes()
    raise NotFound("There is no such file. It may have been deleted, or have made room for newer ones.")


def delete_all(folder: Path, person: str) -> None:
    """This blocks."""
    for files in folders_of(folder, person):
        with suppress(FileNotFoundError):
            shutil.rmtree(files)


def folders_of(folder: Path, person: str) -> list[Path]:
    return [_folder_of(folder, person, sent=sent) for sent in (True, False)]


def _folder_of(folder: Path, person: str, *, sent: bool) -> Path:
    return folder / FOLDER / sha256(f"{sent} {person}".encode(errors="replace")).hexdigest()[:16]


def plain_name(name: str) -> str:
    """The last part of a path, on one line. A long name keeps its end, which says what kind of file it is."""
    last = re.split(r"[/\\]", name)[-1]
    return "".join(filter(str.isprintable, last))[-MAX_NAME_CHARS:].strip() or "file"


def too_large(name: str) -> str:
    return f"{plain_name(name)} is larger than {MAX_BYTES // 10**6} MB, which is the limit for a file."


def _surplus(files: Path, size: int) -> list[Path]:
    """The oldest files, as many as leave no room for one more of this size."""
    held = []
    for path in files.iterdir():
        with suppress(FileNotFoundError):
            held.append(((status := path.stat()).st_mtime, status.st_size, path))
    newest_first = enumerate(sorted(held, reverse=True), 2)
    return [
        path
        for count, (_, other, path) in newest_first
        if (size := size + other) > KEPT_BYTES or count > KEPT_FILES
    ]
