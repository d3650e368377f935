"""Brings one document into the form that is stored: known keys only, each value of its setting's type."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from entities.base.errors import ConfigError
from entities.base.manifests import registry
from entities.base.secrets import PLACEHOLDER, Secrets, check_name
from entities.catalog.foreign import FOREIGN_KEYS, Keys
from entities.catalog.layout import Shape, entity_only_keys
from entities.catalog.parsing import MAX_DEPTH
from entities.catalog.problems import Document, KeyPath, Problems, dotted
from entities.catalog.spellings import respell
from entities.config.declaration import ID_PATTERN, PERSONA

Kind = Literal["defaults", "template", "entity"]

NAME_RULE = "use up to 64 of a-z, 0-9, _ and -, starting with a letter or a digit"

_ANYTHING = Shape()
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ADDRESS = re.compile(r"\s*(?i:https?)://[^\s/]\S*\s*")
_FROM_TEXT: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float, config={"allow_inf_nan": False}),
    "boolean": TypeAdapter(bool),
}


@dataclass(slots=True)
class Notes:
    """What was met on the way, for warnings."""

    unused: dict[str, dict[str, None]] = field(default_factory=dict)
    """For each file, the keys of ngram and AETHON that were passed over."""
    variables: dict[str, str] = field(default_factory=dict)
    """Each variable that has no default, and the first place that names it."""

    def unset(self, secrets: Secrets, where: str) -> list[str]:
        return [
            f"{place}: {name} is not set {where}. Export it, or put it in the .env of the home, or of the "
            "fleet's folder."
            for name, place in self.variables.items()
            if secrets.find(name) is None
        ]


def is_name(text: Any) -> bool:
    return isinstance(text, str) and re.fullmatch(ID_PATTERN, text) is not None


def clean(
    document: Document, kind: Kind, shape: Shape, notes: Notes, strays: Problems | None = None
) -> Document:
    """With `strays`, a key that does not belong is told there and left out, so that the rest can be checked."""
    document = respell(document)
    with Problems() as problems:
        cleaner = _Cleaner(document, kind, shape, notes, problems, strays or problems)
        body = cleaner.mapping(document.body, shape, FOREIGN_KEYS, ())
        cleaner.check_top(body)
    return Document(body, document.source, document.lines)


@dataclass(frozen=True, slots=True)
class _Cleaner:
    document: Document
    kind: Kind
    root: Shape
    notes: Notes
    problems: Problems
    strays: Problems

    def check_top(self, body: dict[str, Any]) -> None:
        if self.kind == "defaults":
            for key in entity_only_keys() & body.keys():
                reason = "default.yaml can't grant" if key == "grants" else "not a default"
                self._report((key,), f"{reason}. Put it in an Entity's file or in a template.")
        if self.kind == "template" and "id" in body:
            self._report(("id",), "a template has no id: its name is that of its file")
        for key in ("id", "extends"):
            if isinstance(body.get(key), str):
                body[key] = body[key].lower()
        for name in body.get("mcp_servers", {}):
            if not is_name(name):
                self._report(("mcp_servers", name), f"not a server's name: {NAME_RULE}")

    def mapping(self, given: dict[str, Any], shape: Shape, foreign: Keys, path: KeyPath) -> dict[str, Any]:
        kept = {}
        for key, value in given.items():
            here = (*path, key)
            inner = shape.keys.get(key)
            if inner is None and shape.closed:
                self._unknown(here, value, shape, foreign)
            elif _UNSTORABLE.search(key):
                self._report(here, "holds a NUL or half of a surrogate pair")
            elif value is None:
                continue
            elif inner is None:
                kept[key] = self._value(value, shape.each or _ANYTHING, {}, here)
            elif inner.fleet_only and self.kind != "defaults":
                self._stray(here, "this is the whole fleet's setting. Put it in default.yaml.")
            elif value == "" and "null" in inner.types:
                kept[key] = None  # unlike an absent value, this clears an inherited one
            elif value != "" or ("string" in inner.types and not inner.choices) or not inner.types:
                kept[key] = self._value(value, inner, foreign.get(key, {}), here)
                if key.endswith("_env") and value:
                    self._variables_named(kept[key], here)
        return kept

    def _value(self, value: Any, shape: Shape, foreign: Keys, path: KeyPath) -> Any:
        if len(path) > MAX_DEPTH:
            raise ConfigError(self.document.problem(path, f"nested more than {MAX_DEPTH} levels deep"))
        if isinstance(value, dict):
            return self.mapping(value, shape, foreign, path)
        if isinstance(value, list):
            each = shape.each or _ANYTHING
            items = ((index, item) for index, item in enumerate(value) if item is not None)
            return [self._value(item, each, foreign, (*path, index)) for index, item in items]
        if isinstance(value, str):
            return self._text(value, shape, path)
        own_types = {"boolean"} if isinstance(value, bool) else {"integer", "number"}
        if shape.types.isdisjoint(own_types):
            if "string" in shape.types:
                return json.dumps(value)
            if shape.types & {"integer", "number"}:
                self._report(path, "expected a number")
        return self._text(str(value), shape, path) if shape.types == {"boolean"} else value

    def _text(self, text: str, shape: Shape, path: KeyPath) -> Any:
        if _UNSTORABLE.search(text):
            self._report(path, "holds a NUL or half of a surrogate pair")
        if "${" in text and path[0] not in PERSONA:
            for match in PLACEHOLDER.finditer(text):
                self._variable(match["name"], path, needed=match["default"] is None)
        if (
            path[-1] in ("base_url", "embedding_base_url")
            and "${" not in text
            and not _ADDRESS.fullmatch(text)
        ):
            self._report(path, "expected an address that starts with http:// or https://")
        if shape.choices and text not in shape.choices and text.strip().lower() in shape.choices:
            return text.strip().lower()
        if "string" not in shape.types:
            for name, adapter in _FROM_TEXT.items():
                if name in shape.types:
                    with suppress(ValidationError):
                        return adapter.validate_python(text.strip())
        return text

    def _variables_named(self, names: Any, path: KeyPath) -> None:
        for name in names if isinstance(names, list) else [names]:
            if isinstance(name, str):
                self._variable(name, path, needed=True)

    def _variable(self, name: str, path: KeyPath, *, needed: bool) -> None:
        try:
            check_name(name)
        except ConfigError as error:
            self._report(path, str(error))
        if needed and name not in self.notes.variables:
            self.notes.variables[name] = self.document.problem(path, "")

    def _unknown(self, path: KeyPath, value: Any, shape: Shape, foreign: Keys) -> None:
        key = str(path[-1])
        if key in foreign:
            if value not in (None, {}):
                self.notes.unused.setdefault(self.document.source, {})[dotted(path)] = None
            return
        word = key[:80].lower()
        elsewhere = [known for known in self.root.paths() if known.rpartition(".")[2] == word]
        nearest = (
            get_close_matches(word, shape.keys, n=1, cutoff=0.75)
            or elsewhere
            or get_close_matches(word, foreign, n=1, cutoff=0.75)
            or get_close_matches(word, shape.keys, n=1, cutoff=0.5)
        )
        hint = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys here are {', '.join(shape.keys)}."
        if unusable := " ".join(registry().problems.values()):
            hint = f"It may be a capability's. {unusable}"
        self._stray(path, f"unknown key. {hint}")

    def _stray(self, path: KeyPath, message: str) -> None:
        self.strays.add(self.document.problem(path, message))

    def _report(self, path: KeyPath, message: str) -> None:
        self.problems.add(self.document.problem(path, message))
