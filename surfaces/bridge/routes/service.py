"""The bridge's account of itself."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from inspect import cleandoc
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from entities.api.routing import BYTES, JSON, SOCKET, Call, Route, route
from entities.base.events import to_json
from entities.base.origin import Role
from entities.services.site import Unreachable
from entities.store import people
from surfaces.bridge.routes import every_route


@dataclass(frozen=True, slots=True)
class Alive:
    status: Literal["ok"]


@dataclass(frozen=True, slots=True)
class Caller:
    person: str
    name: str
    role: Role
    entities: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Failure:
    error: Problem


@route("GET", "/health", "anyone")
async def health(call: Call) -> Alive:
    """200 while the fleet takes messages and can wake Entities for them."""
    if call.supervisor.is_down:
        raise Unreachable("the supervisor does not answer")
    await call.site.store.read(lambda tx: tx.value("SELECT id FROM fleet"))
    return Alive("ok")


@route("GET", "/api/whoami", "guest")
async def whoami(call: Call) -> Caller:
    """Who this token is."""
    name = await call.site.store.read(people.name_for, call.token.person)
    return Caller(call.token.person, name, call.token.role, call.token.entities)


@route("GET", "/openapi.json", "guest")
async def openapi(call: Call) -> dict[str, Any]:
    """Every route and event type."""
    return describe(every_route())


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    shapes: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = [
        ("error", "validation", TypeAdapter(Failure))
    ]
    for index, found in enumerate(routes):
        for part, shape in (("body", found.body), ("reply", found.reply)):
            if shape:
                shapes.append(((index, part), "validation", TypeAdapter(shape)))
    schemas, definitions = TypeAdapter.json_schemas(shapes, ref_template="#/components/schemas/{model}")

    def content(key: Any, media: str = JSON) -> dict[str, Any]:
        schema = schemas.get((key, "validation"), {"type": "string", "format": "binary"})
        return {"content": {JSON if media == SOCKET else media: {"schema": schema}}}

    paths: dict[str, dict[str, Any]] = {}
    named: Counter[str] = Counter()
    for index, found in enumerate(routes):
        named[name := found.handler.__name__] += 1
        status = 101 if found.media == SOCKET else found.status
        about = (
            "Success" if found.media in (JSON, BYTES) else "A stream of frames, each of which has this shape"
        )
        operation = paths.setdefault(found.path, {})[found.method.lower()] = {
            "operationId": name if named[name] == 1 else f"{name}_{named[name]}",
            "description": cleandoc(found.handler.__doc__ or ""),
            "x-lowest-role": found.audience,
            "security": [{}, {"token": []}] if found.audience == "anyone" else [{"token": []}],
            "parameters": _parameters(found),
            "responses": {
                **{
                    str(each): {"description": about} | content((index, "reply"), found.media)
                    for each in (status, *found.other_statuses)
                },
                "default": {"description": "An error"} | content("error"),
            },
        }
        if found.body or found.takes_bytes:
            operation["requestBody"] = {"required": True} | content(
                (index, "body"), JSON if found.body else BYTES
            )
    return {
        "openapi": "3.1.0",
        "info": {"title": "populace", "version": version("populace")},
        "paths": paths,
        "components": {
            "schemas": {name: _for_generators(each) for name, each in definitions["$defs"].items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _for_generators(schema: dict[str, Any]) -> dict[str, Any]:
    """They take a key with a default to be always there, which for a request would make it required."""
    for name, part in schema.get("properties", {}).items():
        if "const" in part and name not in schema.setdefault("required", []):
            schema["required"].append(name)
        if (default := part.pop("default", None)) not in (None, [], {}, "") and "const" not in part:
            part["description"] = f"{part.get('description', '')} Default: {to_json(default)}.".strip()
    return schema


def _parameters(found: Route) -> list[dict[str, Any]]:
    query = found.query.model_json_schema() if found.query else {"properties": {}}
    in_path = re.findall(r"\{(\w+)", found.path)
    return [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path
    ] + [
        {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
        for name, schema in query["properties"].items()
    ]
