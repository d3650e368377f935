"""Every key that a file may hold: the core settings, and the sections of each capability."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, Field, create_model

from entities.base.errors import CapabilityError
from entities.base.manifests import Capability, Registry, registry, use
from entities.config.declaration import Declaration, Settings
from entities.config.section import Block, Section
from entities.services.hook import Hook
from entities.tools.family import ALWAYS, Family, family_names, load_families, load_family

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
    settings: Mapping[str, list[str]]
    """The paths of each capability's sections."""


class _Unchecked(Section):
    """In place of the settings of a capability that is not available."""

    model_config = ConfigDict(extra="allow")


def layout(unchecked: tuple[str, ...] = ()) -> Layout:
    """This imports every capability. A plugin that turns out broken is set aside."""
    while True:
        try:
            return _layout(known := registry(), unchecked)
        except CapabilityError as error:
            if (name := error.args[0]) not in known.plugins:
                raise
            others = {other: package for other, package in known.plugins.items() if other != name}
            use(others, known.problems | {name: str(error)})


def _sections(capability: Capability) -> list[type[Section]]:
    """Those in its `settings.py`, and those that its families list."""
    if not capability.is_built_in:
        _check_plugin(capability)
    found = [*vars(capability.load("settings")).values()] if capability.has("settings") else []
    for family in load_families(capability.grants).values():
        found += [family.switch, *family.sections]
    sections = (each for each in found if isinstance(each, type) and issubclass(each, Section))
    return [each for each in dict.fromkeys(sections) if hasattr(each, "path")]


def _check_plugin(plugin: Capability) -> None:
    import entities.models.providers  # noqa: F401 (it has hooks too)

    needed = [
        *(("hooks", name) for name in plugin.hooks),
        *((f"tools.{name}", "FAMILY") for name in plugin.grants),
    ]
    needed += [("commands", "COMMANDS")] * bool(plugin.commands)
    if plugin.has("routes"):
        plugin.load("routes")
    if unknown := set(plugin.hooks) - Hook.names:
        raise CapabilityError(
            plugin.name, f"lists the hook `{min(unknown)}`, which this populace does not have"
        )
    for module, name in needed:
        if not hasattr(plugin.load(module), name):
            raise CapabilityError(plugin.name, f"has no `{name}` in {plugin.package}.{module}")


def _place(tree: dict[str, Any], path: str, section: type[Section]) -> None:
    *parents, last = path.split(".")
    for key in parents:
        tree = tree.setdefault(key, {})
    if (
        not isinstance(tree, dict)
        or tree.setdefault(last, section) is not section
        or path.partition(".")[0] in Declaration.model_fields
    ):
        raise TypeError(f"{section.__name__} overlaps other settings at {path}")


@lru_cache(maxsize=2)
def _layout(known: Registry, unchecked: tuple[str, ...]) -> Layout:
    tree: dict[str, Any] = {}
    settings = {}
    for section in load_family(ALWAYS).sections:
        _place(tree, section.path, section)
    for capability in sorted(known.usable.values(), key=lambda each: not each.is_built_in):
        with capability.named("declaring its settings"):
            settings[capability.name] = [section.path for section in _sections(capability)]
            for section in _sections(capability):
                _place(tree, section.path, section)
                section()  # every key needs a default
    for path in unchecked:
        with suppress(TypeError):
            _place(tree, path, _Unchecked)
    families = load_families(family_names())
    model = _model("File", tree, core=True)
    schema = model.model_json_schema()
    return Layout(families, model, _fold(schema, schema["$defs"], Shape()), settings)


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
