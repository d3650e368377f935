"""A capture: the Entity asks, a person consents in their viewer, and the viewer answers with pictures."""

import json
from base64 import b64decode
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from entities.capabilities.spatial.world import rows
from entities.capabilities.spatial.world.values import Id, Json, Length, Vector, WorldModel
from entities.capabilities.spatial.world.viewers import Viewer
from entities.capabilities.spatial.world.views import EVERYONE, View
from entities.interface import Tx

MAX_IMAGES = 4
MAX_IMAGE_CHARS = 1_800_000


class Options(WorldModel):
    target: Id | None = Field(None, description="An entity to frame, or `avatar`. Default: everything.")
    views: list[Literal["current", "perspective", "front", "back", "left", "right", "top"]] = Field(
        [],
        max_length=MAX_IMAGES,
        description="Default: perspective with a target, else what the person sees.",
    )
    position: Vector | None = Field(None, description="Puts the camera here, in place of views.")
    look_at: Vector | None = None
    distance: Length | None = None
    projection: Literal["perspective", "orthographic"] = "perspective"
    size: int = Field(768, ge=128, le=1536, description="Pixels across.")
    isolate: bool = Field(False, description="Hides all but the target.")
    style: Literal["shaded", "wireframe"] = "shaded"

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.isolate and not self.target:
            raise ValueError("isolate needs a target")
        if self.position and self.views:
            raise ValueError("give position or views, not both")
        return self


def _is_jpeg(data: str) -> str:
    if not b64decode(data, validate=True).startswith(b"\xff\xd8\xff"):
        raise ValueError("expected a JPEG in Base64")
    return data


class Reply(WorldModel):
    """With neither pictures nor an error, the person declined."""

    images: list[Annotated[str, Field(max_length=MAX_IMAGE_CHARS), AfterValidator(_is_jpeg)]] = Field(
        [], max_length=MAX_IMAGES
    )
    error: str | None = Field(None, max_length=500)


def may_answer(tx: Tx, entity: str, viewer: Viewer, asker: str, sees_all: bool) -> bool:
    """A picture can be evidence, so a bystander can't supply it. Nor may it show what the asker can't see."""
    if not viewer.is_operator:
        return viewer.person == asker
    others = "SELECT 1 FROM world_parts WHERE entity = ? AND name LIKE ? AND owner NOT IN (?, ?)"
    return sees_all or not tx.value(others, entity, "%/%", EVERYONE, asker)


def ask(tx: Tx, view: View, id: str, request: Json, now: float, seconds: float) -> None:
    entity, person, request = view.entity, view.owner, request | {"seesAll": view.sees_all}
    tx.run("DELETE FROM world_captures WHERE entity = ? AND expires_at < ?", entity, now - 60)
    tx.run(
        "INSERT INTO world_captures (entity, id, person, expires_at, request) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (entity, id) DO UPDATE SET expires_at = excluded.expires_at",
        *(entity, id, person, now + seconds, rows.dumps(request)),
    )


def open_to(tx: Tx, entity: str, viewer: Viewer, now: float) -> list[Json]:
    found = tx.all(
        "SELECT id, person, request FROM world_captures WHERE entity = ? AND answer IS NULL AND expires_at > ?"
        " ORDER BY expires_at, id",
        *(entity, now),
    )
    asked = [(row["person"], {"id": row["id"], **json.loads(row["request"])}) for row in found]
    return [it for asker, it in asked if may_answer(tx, entity, viewer, asker, it.pop("seesAll", False))]


def answer(tx: Tx, entity: str, id: str, viewer: Viewer, reply: Reply, now: float) -> None:
    """The first answer stands."""
    if any(capture["id"] == id for capture in open_to(tx, entity, viewer, now)):
        sql = "UPDATE world_captures SET answer = ? WHERE entity = ? AND id = ? AND answer IS NULL"
        tx.run(sql, rows.dumps(reply.stored()), entity, id)


def reply_to(tx: Tx, entity: str, id: str) -> Reply | None:
    body = tx.value("SELECT answer FROM world_captures WHERE entity = ? AND id = ?", entity, id)
    return Reply.model_validate_json(body) if body else None


def close(tx: Tx, entity: str, id: str) -> None:
    tx.run("DELETE FROM world_captures WHERE entity = ? AND id = ?", entity, id)
