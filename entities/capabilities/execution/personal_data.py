"""The workspace that a person has to themselves."""

from hashlib import sha256
from pathlib import Path

from entities.interface import Selection, Tx


def personal_workspace(folder: Path, owner: str) -> Path:
    return folder / "workspaces" / sha256(owner.encode(errors="replace")).hexdigest()[:16]


def erase(tx: Tx, it: Selection) -> None:
    for id in it.everything_of:
        it.remove(personal_workspace(it.folder, id))


def export(tx: Tx, it: Selection) -> dict[str, Path]:
    return {f"workspaces/{path.name}": path for path in (personal_workspace(it.folder, id) for id in it.ids)}
