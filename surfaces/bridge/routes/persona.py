"""Editing who an Entity is, a field at a time."""

from pydantic import Field

from entities.api.routing import Call, Shape, route
from entities.base.errors import Outdated
from entities.catalog import entities
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import LOCK, require_declaration


class Persona(Shape):
    name: str
    backstory: str
    values: list[str]
    boundaries: list[str]


class PersonaEdit(Shape):
    was: Persona = Field(description="As it was read.")
    now: Persona


def _read(tx: Tx, id: str) -> Persona:
    it = require_declaration(tx, id)
    return Persona(
        name=it.name, backstory=it.personality.backstory, values=it.values, boundaries=it.boundaries
    )


@route("GET", "/api/entities/{id}/persona", "player")
async def get_persona(call: Call) -> Persona:
    """As its prompt has it, with what its templates and the defaults give."""
    return await call.site.store.read(_read, call.entity)


@route("PATCH", "/api/entities/{id}/persona", "player")
async def edit_persona(call: Call, body: PersonaEdit) -> Persona:
    """Only what differs from `was` is written, so the rest still follows its template.

    412 if someone else has changed one of those fields meanwhile.
    """
    id = call.entity

    def edit(tx: Tx) -> Persona:
        tx.lock(LOCK)
        was, stored = dict(body.was), dict(_read(tx, id))
        edits = {key: value for key, value in body.now if value not in (was[key], stored[key])}
        if taken := [key for key in edits if stored[key] != was[key]]:
            raise Outdated(f"Someone has changed the {' and '.join(taken)} since you opened this.")
        declared = entities.document(tx, id)
        if "backstory" in edits:
            edits["personality"] = declared.get("personality", {}) | {"backstory": edits.pop("backstory")}
        entities.put(tx, id, declared | edits, base_dir=call.site.home.folder(id), role=call.token.role)
        return _read(tx, id)

    persona = await call.site.store.write(edit)
    call.site.fleet.nudge(entity_actor(id), asleep=False)
    return persona
