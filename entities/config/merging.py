"""Lays an Entity over its templates and the defaults. This runs at each wake, so it imports little."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from entities.config.declaration import Declaration, Settings

Body = Mapping[str, Any]

_ADDRESSES = ("base_url", "url", "embedding_base_url")
_SECRETS = (
    "api_key_env",
    "embedding_api_key_env",
    "fal_api_key_env",
    "token_env",
    "app_token_env",
    "secret_env",
    "headers",
)
_ORIGIN = re.compile(r"(\w+://)?[^/?#]*")


def merge(layers: Iterable[Body]) -> dict[str, Any]:
    """Later layers win. Mappings merge; lists replace. No layer is changed.

    A key or header is for the server that it was given with, so a layer that names another does not inherit it.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        if not merged.keys().isdisjoint(_SECRETS) and _server(merged) not in (
            "",
            _server(merged | {**layer}),
        ):
            merged = {key: value for key, value in merged.items() if key not in _SECRETS}
        for key, value in layer.items():
            below = merged.get(key)
            merged[key] = (
                merge([below, value]) if isinstance(below, dict) and isinstance(value, dict) else value
            )
    return merged


def _server(block: Body) -> str:
    """Its origin, or else its provider. Empty if it names neither."""
    address = next((block[key] for key in _ADDRESSES if block.get(key)), None)
    found = _ORIGIN.match(str(address or block.get("provider") or ""))
    return found[0].lower() if found and found[0] != "auto" else ""


def merge_entity(id: str, defaults: Body, layers: Iterable[Body]) -> dict[str, Any]:
    """The servers in `default.yaml` are shared, so no Entity inherits them as its own."""
    inherited = {key: value for key, value in defaults.items() if key != "mcp_servers"}
    every = [{"id": id, "name": id}, inherited, *layers]
    lores = [given.get("lore") for layer in every if isinstance(given := layer.get("personality"), dict)]
    if len(lores := list(filter(None, lores))) > 1 and all(isinstance(lore, str) for lore in lores):
        every.append({"personality": {"lore": "\n\n".join(str(lore).strip() for lore in lores)}})
    return merge(every)


def as_declaration(merged: Body, base_dir: str, *, players_words: bool = False) -> Declaration:
    beside = {"base_dir": Path(base_dir), "has_players_words": players_words}
    return Declaration.model_validate(_core(merged, Declaration) | beside)


def as_settings(defaults: Body) -> Settings:
    return Settings.model_validate(_core(defaults, Settings))


def _core(merged: Body, model: type[Settings]) -> dict[str, Any]:
    return {key: merged[key] for key in model.model_fields if key in merged} | {"merged": merged}
