"""The rows of projects and their revisions."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from entities.capabilities.spatial.blender.settings import BlenderSettings
from entities.interface import Conflict, NotFound, Row, Tx

State = Literal["ready", "working", "stopping", "stopped", "failed"]

INTERRUPTED = "Its work was cut off by a restart. The revisions that it had saved are kept."

_PROJECTS = """
    SELECT p.*, a.name AS living,
        (SELECT MAX(number) FROM blender_revisions r WHERE r.entity = p.entity AND r.project = p.id) AS newest
    FROM blender_projects p LEFT JOIN actors a ON a.name = p.actor AND a.epoch = p.epoch AND a.awake = 1
    WHERE p.entity = ?"""
_REVISIONS = "SELECT * FROM blender_revisions WHERE entity = ? AND project = ?"


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    state: State
    run: str | None
    outcome: dict[str, Any]
    newest: int | None
    shown: int | None

    @property
    def busy(self) -> bool:
        return self.state in ("working", "stopping")


@dataclass(frozen=True, slots=True)
class Revision:
    project: str
    number: int
    folder: str
    published: bool
    bytes: int
    created_at: float
    request_id: str | None = None
    request_digest: str | None = None


def every(tx: Tx, entity: str) -> list[Project]:
    return [_project(row) for row in tx.all(f"{_PROJECTS} ORDER BY p.id", entity)]


def load(tx: Tx, entity: str, id: str) -> Project:
    if row := tx.one(f"{_PROJECTS} AND p.id = ?", entity, id):
        return _project(row)
    known = ", ".join(project.id for project in every(tx, entity)) or "none"
    raise NotFound(f"There is no Blender project {id!r}. Projects: {known}.")


def lock(tx: Tx, entity: str) -> None:
    """An Entity, its coder and the bridges all write these rows."""
    tx.lock(f"blender/{entity}")


def create(tx: Tx, entity: str, id: str, name: str, most: int) -> None:
    lock(tx, entity)
    known = [project.id for project in every(tx, entity)]
    if id in known:
        raise Conflict(f"The project {id!r} exists. Work on it, or give another project_id.")
    if len(known) >= most:
        raise Conflict(f"There may be {most} projects at most. Delete one.")
    sql = "INSERT INTO blender_projects (entity, id, name, state, outcome) VALUES (?, ?, ?, 'ready', '{}')"
    tx.run(sql, entity, id, name)


def idle(tx: Tx, entity: str, id: str) -> Project:
    lock(tx, entity)
    if (project := load(tx, entity, id)).busy:
        raise Conflict(f"The project {id!r} is working. Use status with `wait`, or stop.")
    return project


def delete(tx: Tx, entity: str, id: str) -> None:
    tx.run("DELETE FROM blender_projects WHERE entity = ? AND id = ?", entity, id)


def begin(tx: Tx, entity: str, id: str, run: str, actor: str, epoch: int, most: int) -> None:
    idle(tx, entity, id)
    if len(working := [project.id for project in every(tx, entity) if project.busy]) >= most:
        raise Conflict(f"No more than {most} may work at once. Wait for, or stop: {', '.join(working)}.")
    tx.run(
        "UPDATE blender_projects SET state = 'working', outcome = '{}', run = ?, actor = ?, epoch = ? "
        "WHERE entity = ? AND id = ?",
        *(run, actor, epoch, entity, id),
    )


def ask_to_stop(tx: Tx, entity: str, id: str) -> None:
    """The run may be on any node, so it looks here for the request."""
    lock(tx, entity)
    if load(tx, entity, id).busy:
        tx.run("UPDATE blender_projects SET state = 'stopping' WHERE entity = ? AND id = ?", entity, id)


def end(tx: Tx, entity: str, id: str, run: str, state: State, outcome: dict[str, Any]) -> None:
    lock(tx, entity)
    sql = "UPDATE blender_projects SET state = ?, outcome = ? WHERE entity = ? AND id = ? AND run = ?"
    tx.run(sql, state, json.dumps(outcome), entity, id, run)


def revisions(tx: Tx, entity: str, id: str) -> list[Revision]:
    """Newest first."""
    return [_revision(row) for row in tx.all(f"{_REVISIONS} ORDER BY number DESC", entity, id)]


def revision(tx: Tx, entity: str, id: str, number: int) -> Revision:
    if row := tx.one(f"{_REVISIONS} AND number = ?", entity, id, number):
        return _revision(row)
    newest = load(tx, entity, id).newest
    hint = f"The newest is {newest}, and old ones make room for new." if newest else "It has none yet."
    raise NotFound(f"The project {id!r} has no revision {number}. {hint}")


def requested(tx: Tx, entity: str, id: str, request_id: str) -> Revision | None:
    row = tx.one(f"{_REVISIONS} AND request_id = ?", entity, id, request_id)
    return _revision(row) if row else None


def add(tx: Tx, entity: str, new: Revision) -> bool:
    """False if it was there, as after a commit whose answer was lost."""
    added = tx.run(
        "INSERT INTO blender_revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(entity, new.project, new.number, new.folder, int(new.published), new.bytes, new.created_at),
        *(new.request_id, new.request_digest),
    )
    return bool(added)


def note_shown(tx: Tx, entity: str, id: str, number: int) -> None:
    tx.run("UPDATE blender_projects SET shown = ? WHERE entity = ? AND id = ?", number, entity, id)


def make_room(tx: Tx, entity: str, id: str, settings: BlenderSettings) -> list[Revision]:
    """Drop the oldest revisions past the limits, but never the newest or the one shown. Return the rest."""
    project, kept, size = load(tx, entity, id), [], 0
    for count, one in enumerate(revisions(tx, entity, id), 1):
        size += one.bytes
        fits = count <= settings.keep_revisions and size <= settings.keep_mb * 10**6
        if fits or one.number in (project.newest, project.shown):
            kept.append(one)
        else:
            sql = "DELETE FROM blender_revisions WHERE entity = ? AND project = ? AND number = ?"
            tx.run(sql, entity, id, one.number)
    return kept


def _project(row: Row) -> Project:
    state, outcome = row["state"], json.loads(row["outcome"])
    if state in ("working", "stopping") and not row["living"]:
        state, outcome = "failed", {"error": INTERRUPTED}
    return Project(row["id"], row["name"], state, row["run"], outcome, row["newest"], row["shown"])


def _revision(row: Row) -> Revision:
    fields = {**row, "published": bool(row["published"])}
    del fields["entity"]
    return Revision(**fields)
