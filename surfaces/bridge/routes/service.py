"""The bridge's account of itself."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from inspect import cleandoc
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from entities.api.routing import Call, Route, route
from entities.base.origin import Role
from entities.services.site import Unreachable
from surfaces.bridge.routes import every_route


@dataclass(frozen=True, slots=True)
class Health:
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
async def health(call: Call) -> Health:
    """200 while the fleet takes messages and can wake Entities for them."""
    if call.supervisor.is_down:
        raise Unreachable("the supervisor does not answer")
    await call.site.store.read(lambda tx: tx.value("SELECT id FROM fleet"))
    return Health("ok")


@route("GET", "/api/whoami", "guest")
async def whoami(call: Call) -> Caller:
    """Who this token is."""
    return Caller(call.token.person, call.token.name, call.token.role, call.token.entities)


@route("GET", "/openapi.json", "guest")
async def openapi(call: Call) -> dict[str, Any]:
    """Every route and event type."""
    routes = every_route()
    shapes: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = [
        ("error", "validation", TypeAdapter(Failure))
    ]
    for index, found in enumerate(routes):
        for part, shape in (("body", found.body), ("reply", found.reply)):
            if shape:
                shapes.append(((index, part), "validation", TypeAdapter(shape)))
    schemas, definitions = TypeAdapter.json_schemas(shapes, ref_template="#/components/schemas/{model}")

    def content(key: Any) -> dict[str, Any]:
        schema = schemas.get((key, "validation"))
        return {"content": {"application/json": {"schema": schema}}} if schema else {}

    paths: dict[str, dict[str, Any]] = {}
    for index, found in enumerate(routes):
        paths.setdefault(found.path, {})[found.method.lower()] = {
            "description": cleandoc(found.handler.__doc__ or ""),
            "x-lowest-role": found.audience,
            "security": [] if found.audience == "anyone" else [{"token": []}],
            "parameters": _parameters(found),
            "responses": {
                str(found.status): {"description": "Success"} | content((index, "reply")),
                "default": {"description": "An error"} | content("error"),
            },
        } | ({"requestBody": content((index, "body"))} if found.body else {})
    return {
        "openapi": "3.1.0",
        "info": {"title": "populace", "version": version("populace")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(found: Route) -> list[dict[str, Any]]:
    query = found.query.model_json_schema() if found.query else {"properties": {}}
    in_path = re.findall(r"\{(\w+)", found.path)
    return [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path
    ] + [
        {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
        for name, schema in query["properties"].items()
    ]
