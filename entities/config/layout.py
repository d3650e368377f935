"""Every key that a file may hold: the core settings, and the sections of each tool family."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import Field, create_model

from entities.config.declaration import Declaration, Settings
from entities.config.section import Block
from entities.tools.family import Family, family_names, load_family

FLEET_ONLY = "Fleet only"
"""A setting whose description starts with this may stand in `default.yaml` alone."""


@dataclass(slots=True)
class Shape:
    """What may stand at one place in a document: its JSON Schema, with references and unions folded in."""

    types: set[str] = field(default_factory=set)
    """Empty where anything goes."""
    choices: list[str] = field(default_factory=list)
    keys: dict[str, "Shape"] = field(default_factory=dict)
    closed: bool = False
    """No key but those in `keys`."""
    each: "Shape | None" = None
    """Of a list's items, or of the values in a mapping whose keys the user picks."""
    fleet_only: bool = False

    def paths(self) -> Iterator[str]:
        for key, shape in self.keys.items():
            yield key
            yield from (f"{key}.{path}" for path in shape.paths())


@dataclass(frozen=True, slots=True)
class Layout:
    families: Mapping[str, Family]
    model: type[Block]
    """Validates a merged document, sections and all."""
    shape: Shape


def layout() -> Layout:
    return _layout(tuple(family_names()))


@lru_cache(maxsize=1)
def _layout(names: tuple[str, ...]) -> Layout:
    families = {name: load_family(name) for name in names}
    tree: dict[str, Any] = {}
    for family in families.values():
        for section in filter(None, [family.switch, *family.sections]):
            *parents, last = section.path.split(".")
            branch = tree
            for key in parents:
                branch = branch.setdefault(key, {})
            if (
                not isinstance(branch, dict)
                or branch.setdefault(last, section) is not section
                or section.path.partition(".")[0] in Declaration.model_fields
            ):
                raise TypeError(f"{section.__name__} overlaps other settings at {section.path}")
    model = _model("File", tree, core=True)
    schema = model.model_json_schema()
    return Layout(families, model, _fold(schema, schema["$defs"], Shape()))


def entity_only_keys() -> set[str]:
    return {key for key, info in Declaration.model_fields.items() if not info.exclude} - set(
        Settings.model_fields
    )


def _model(name: str, tree: Mapping[str, Any], *, core: bool = False) -> type[Block]:
    fields: dict[str, Any] = {}
    for key, info in Declaration.model_fields.items() if core else ():
        if isinstance(info.default, Block):
            fields[key] = (info.annotation, _shared_default(info.default, info.description))
        elif not info.exclude:
            fields[key] = (info.annotation, copy(info))
    for key, branch in sorted(tree.items()):
        kind = (
            _model(f"{key.title().replace('_', '')}Sections", branch) if isinstance(branch, dict) else branch
        )
        fields[key] = (kind, _shared_default(kind(), None))
    return create_model(name, __base__=Block, **fields)


def _shared_default(block: Block, description: str | None) -> Any:
    """Pydantic would otherwise make a deep copy of every absent block, for every Entity."""
    return Field(default_factory=lambda: block, description=description)


def _fold(schema: Mapping[str, Any], definitions: Mapping[str, Any], shape: Shape) -> Shape:
    if "$ref" in schema:
        _fold(definitions[schema["$ref"].rpartition("/")[2]], definitions, shape)
    for branch in schema.get("anyOf", []) + schema.get("oneOf", []):
        _fold(branch, definitions, shape)
    if "type" in schema:
        shape.types.add(schema["type"])
    shape.choices += [
        choice for choice in schema.get("enum", [schema.get("const")]) if isinstance(choice, str)
    ]
    shape.fleet_only |= schema.get("description", "").startswith(FLEET_ONLY)
    shape.closed |= schema.get("additionalProperties") is False
    for key, inner in schema.get("properties", {}).items():
        _fold(inner, definitions, shape.keys.setdefault(key, Shape()))
    patterned = schema.get("patternProperties", {}).values()
    for inner in (schema.get("items"), schema.get("additionalProperties"), *patterned):
        if isinstance(inner, dict):
            shape.each = _fold(inner, definitions, shape.each or Shape())
    return shape
