"""Lays an Entity over its templates and the defaults. This runs at each wake, so it imports little."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from entities.config.declaration import Declaration, Settings

Body = Mapping[str, Any]


def merge(layers: Iterable[Body]) -> dict[str, Any]:
    """Later layers win. Mappings merge; lists replace. No layer is changed."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            merged[key] = (
                merge([below, value]) if isinstance(below, dict) and isinstance(value, dict) else value
            )
    return merged


def merge_entity(id: str, defaults: Body, layers: Iterable[Body]) -> dict[str, Any]:
    """The servers in `default.yaml` are shared, so no Entity inherits them as its own."""
    inherited = {key: value for key, value in defaults.items() if key != "mcp_servers"}
    return merge([{"id": id, "name": id}, inherited, *layers])


def as_declaration(merged: Body, base_dir: str) -> Declaration:
    return Declaration.model_validate(_core(merged, Declaration) | {"base_dir": Path(base_dir)})


def as_settings(defaults: Body) -> Settings:
    return Settings.model_validate(_core(defaults, Settings))


def _core(merged: Body, model: type[Settings]) -> dict[str, Any]:
    return {key: merged[key] for key in model.model_fields if key in merged} | {"merged": merged}
