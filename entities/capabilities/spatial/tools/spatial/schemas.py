"""JSON Schemas in a few words, for `capabilities` and for the manual's reference."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic.json_schema import models_json_schema

from entities.capabilities.spatial.world.values import Json

if TYPE_CHECKING:
    from entities.capabilities.spatial.tools.spatial.commands import Command

_NAMES = {"Thing": "Entity"}


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    kind: str
    is_required: bool
    default: str
    about: str


def type_name(name: str) -> str:
    return _NAMES.get(name, name)


def keys(schema: Json) -> Iterator[Key]:
    for name, key in schema.get("properties", {}).items():
        is_plain = key.get("default") not in (None, "", [], {}) and "$ref" not in key
        default = json.dumps(key["default"]) if is_plain else ""
        yield Key(name, _kind(key), name in schema.get("required", ()), default, key.get("description", ""))


def _kind(schema: Json) -> str:
    if "$ref" in schema:
        return type_name(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_kind(choice) for choice in choices if choice.get("type") != "null")
    if "const" in schema or "enum" in schema:
        return " | ".join(json.dumps(value) for value in schema.get("enum") or [schema["const"]])
    if schema.get("type") == "array":
        is_vector = schema.get("minItems") == schema.get("maxItems") == 3
        return "vector" if is_vector else f"[{_kind(schema['items'])}]"
    least, most = schema.get("minimum", schema.get("exclusiveMinimum")), schema.get("maximum")
    is_bounded = least is not None and most is not None and most < 1e9
    return str(schema.get("type", "any")) + (f" {least:g}..{most:g}" if is_bounded else "")


def payloads(commands: Mapping[str, "Command"]) -> tuple[dict[str, Json], dict[str, Json]]:
    """Each command's payload, and the types that those refer to."""
    models = dict.fromkeys(command.payload for command in commands.values())
    types = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    own = {
        name: types[command.payload.__name__] | {"description": command.run.__doc__}
        for name, command in commands.items()
    }
    names = {model.__name__ for model in models} | {"JsonValue"}
    return own, {type_name(name): schema for name, schema in types.items() if name not in names}


def outline(commands: Mapping[str, "Command"]) -> str:
    own, types = payloads(commands)
    lines = ["Commands and their payloads:", *(_line(name, schema) for name, schema in own.items())]
    return "\n".join([*lines, *(_line(name, schema) for name, schema in types.items())])


def _line(name: str, schema: Json) -> str:
    listed = (
        f"{key.name}{'?' * (not key.is_required)}: {key.kind}{key.default and f' = {key.default}'}"
        + (key.about and f" ({key.about.removesuffix('.')})")
        for key in keys(schema)
    )
    return f"{name} {{{'; '.join(listed)}}} {schema.get('description', '')}".strip()
