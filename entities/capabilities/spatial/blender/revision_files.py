"""The files of revisions. They are in the Entity's folder, which every node has, wherever Blender ran.

Each function blocks. A folder is named for its number and its run, so a stale writer can't touch a successor's.
"""

import json
import os
import re
import shutil
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from entities.capabilities.spatial.blender.payloads import PROJECT_ID
from entities.capabilities.spatial.blender.projects import Revision
from entities.interface import NotFound, UserError

BLEND, GLB, SNAPSHOT = "project.blend", "preview.glb", "snapshot.json"
MEDIA_TYPES = {BLEND: "application/x-blender", GLB: "model/gltf-binary", SNAPSHOT: "application/json"}

_FOLDER = re.compile(r"(\d+)-[0-9a-f]+")
_GLB_HEAD = struct.Struct("<4sIII4s")


def path(home: Path, revision: Revision, name: str) -> Path:
    # An imported archive brings its own rows.
    if re.fullmatch(PROJECT_ID, revision.project) and _FOLDER.fullmatch(revision.folder):
        file = _of(home, revision.project) / revision.folder / name
        if file.is_file():
            return file
    raise NotFound(f"Revision {revision.number} of {revision.project!r} has no {name}.")


def read(home: Path, revision: Revision, name: str) -> bytes:
    return path(home, revision, name).read_bytes()


def put(home: Path, revision: Revision, files: Mapping[str, bytes]) -> None:
    folder = _of(home, revision.project) / revision.folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        with open(folder / name, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def sweep(home: Path, kept: Sequence[Revision]) -> None:
    """Remove what made room, and what a crash left with no row. A higher number may be a successor's."""
    newest, names = kept[0], {revision.folder for revision in kept}
    for folder in _of(home, newest.project).iterdir():
        found = _FOLDER.fullmatch(folder.name)
        if found and int(found[1]) <= newest.number and folder.name not in names:
            shutil.rmtree(folder, ignore_errors=True)


def remove(home: Path, revisions: Sequence[Revision]) -> None:
    for revision in revisions:
        if _FOLDER.fullmatch(revision.folder):
            shutil.rmtree(_of(home, revision.project) / revision.folder, ignore_errors=True)


def check_glb(data: bytes) -> None:
    """Viewers load it unasked, so it must be whole and send them nowhere else."""
    try:
        magic, version, size, length, kind = _GLB_HEAD.unpack_from(data)
        document = json.loads(data[_GLB_HEAD.size : _GLB_HEAD.size + length])
        linked = any("uri" in part for key in ("buffers", "images") for part in document.get(key, ()))
        whole = (magic, version, size, kind) == (b"glTF", 2, len(data), b"JSON")
    except (struct.error, ValueError, TypeError, AttributeError, RecursionError):
        whole = linked = False
    if linked or not whole:
        raise UserError("The exported model is not one self-contained GLB file, so it was not published.")


def _of(home: Path, project: str) -> Path:
    return home / "blender" / project
