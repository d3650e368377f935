"""Turns whatever a server calls an input schema into one that model providers accept.

One bad schema makes a provider refuse the whole request, and so every turn. A schema here only guides the
model, and the server still checks the arguments, so what can't be kept is loosened.
"""

import json
from functools import lru_cache
from typing import Any

from entities.base.json_size import json_chars
from entities.capabilities.mcp.names import is_safe, tagged

Schema = dict[str, Any]

MAX_DEPTH = 24
MAX_SCHEMA_CHARS = 100_000

_CHOICES = ("oneOf", "anyOf")
_DEFINITIONS = ("$defs", "definitions")
_HOLDS_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_HOLDS_LIST = (*_CHOICES, "allOf", "prefixItems")
_HOLDS_NAMED = ("properties", "patternProperties", *_DEFINITIONS)


def acceptable(schema: Any) -> Schema:
    """A valid JSON Schema 2020-12 whose root is a plain object with properties."""
    if not isinstance(schema, dict) or json_chars(schema) > MAX_SCHEMA_CHARS:
        return {"type": "object", "properties": {}}
    root = _tidy(schema, schema, 0)
    properties, required = _flatten(root, root, set())
    result: Schema = {"type": "object", "properties": _valid(properties)}
    if required:
        result["required"] = required
    for key in _DEFINITIONS:
        if key in root:
            result[key] = _valid(root[key])
    others = root.get("additionalProperties")
    if others is not None and properties == root.get("properties", {}) and _is_valid(others):
        result["additionalProperties"] = others
    return result


def with_safe_keys(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """Rename parameters such as `$filter`, which Anthropic refuses. Also returns each new name's original."""
    safe = {key: tagged(key, key) for key in schema["properties"] if not is_safe(key.replace(".", "_"))}
    renamed = schema | {
        "properties": {safe.get(key, key): part for key, part in schema["properties"].items()}
    }
    if "required" in schema:
        renamed["required"] = [safe.get(key, key) for key in schema["required"]]
    return renamed, {new: original for original, new in safe.items()}


def without_nulls(value: Any, part: Schema, root: Schema, depth: int = 0) -> Any:
    """Models write null for an argument that they mean to leave out. Where the schema forbids it, it is left out."""
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return value
    forms = _forms(part, root, set())
    if isinstance(value, list):
        items = {"anyOf": [form["items"] for form in forms if "items" in form]}
        return [without_nulls(each, items, root, depth + 1) for each in value]
    kept = {}
    for name, each in value.items():
        inner = {"anyOf": [form["properties"][name] for form in forms if name in form.get("properties", {})]}
        if each is not None or not inner["anyOf"] or any(map(_takes_null, _forms(inner, root, set()))):
            kept[name] = without_nulls(each, inner, root, depth + 1)
    return kept


def _forms(part: Schema, root: Schema, followed: set[str]) -> list[Schema]:
    """This schema, and all that it refers or branches to."""
    branches = [branch for key in (*_CHOICES, "allOf") for branch in part.get(key, ())]
    if (reference := part.get("$ref")) and reference not in followed and len(followed) < MAX_DEPTH:
        followed.add(reference)
        branches.append(_tidy(_follow(reference, root), root, 0))
    return [part, *(form for branch in branches for form in _forms(branch, root, followed))]


def _takes_null(form: Schema) -> bool:
    if form.get("nullable") is True:
        return True
    if isinstance(form.get("enum"), list):
        return None in form["enum"]
    if "const" in form:
        return form["const"] is None
    if "type" in form:
        return "null" in (form["type"] if isinstance(form["type"], list) else [form["type"]])
    return form.keys().isdisjoint((*_CHOICES, "allOf", "$ref"))


def _tidy(part: Any, root: Schema, depth: int) -> Schema:
    """Mend the habits of older drafts and hand-written schemas."""
    if not isinstance(part, dict) or depth > MAX_DEPTH:
        return {}
    tidy: Schema = {}
    for key, value in part.items():
        if key in _HOLDS_ONE:
            is_flag = key == "additionalProperties" and isinstance(value, bool)
            tidy[key] = value if is_flag else _tidy(value, root, depth + 1)
        elif key in _HOLDS_LIST:
            if isinstance(value, list) and value:
                tidy[key] = [_tidy(each, root, depth + 1) for each in value]
        elif key in _HOLDS_NAMED:
            if isinstance(value, dict):
                tidy[key] = {name: _tidy(each, root, depth + 1) for name, each in value.items()}
        elif key == "required":
            if isinstance(value, list):
                tidy[key] = [name for name in value if isinstance(name, str)]
        elif key == "$ref":
            if _follow(value, root) is not None:
                tidy[key] = value
        elif key not in ("$schema", "$id") and (value is not None or key in ("default", "const")):
            tidy[key] = value
    kind = tidy.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        tidy.setdefault("items", {})  # OpenAI refuses an array without it
    return tidy


def _follow(reference: Any, root: Schema) -> Schema | None:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def _flatten(part: Schema, root: Schema, followed: set[str]) -> tuple[dict[str, Schema], list[str]]:
    """Every property that any branch allows, and those that all branches require."""
    properties, required = dict(part.get("properties", {})), list(part.get("required", []))
    groups = [[each] for each in part.get("allOf", [])] + [part[key] for key in _CHOICES if key in part]
    if (reference := part.get("$ref")) and reference not in followed and len(followed) < MAX_DEPTH:
        followed.add(reference)
        groups.append([_tidy(_follow(reference, root), root, 0)])
    for group in groups:
        branches = [_flatten(branch, root, followed) for branch in group]
        required += [name for name in branches[0][1] if all(name in needs for _, needs in branches)]
        forms: dict[str, list[Schema]] = {}
        for offered, _ in branches:
            for name, form in offered.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        for name, options in forms.items():
            properties.setdefault(name, options[0] if len(options) == 1 else {"anyOf": options})
    return properties, [name for name in dict.fromkeys(required) if name in properties]


def _valid(parts: dict[str, Schema]) -> dict[str, Schema]:
    return {name: part if _is_valid(part) else _loosened(part) for name, part in parts.items()}


def _loosened(part: Schema) -> Schema:
    """As much of its type and description as is valid."""
    for keys in (("type", "items", "description"), ("description",)):
        if _is_valid(kept := {key: value for key, value in part.items() if key in keys}):
            return kept
    return {}


def _is_valid(part: Any) -> bool:
    if isinstance(part, dict) and isinstance(part.get("description"), str):
        part = part | {"description": ""}
    try:
        return _is_valid_text(json.dumps(part, allow_nan=False))
    except (ValueError, RecursionError):
        return False


@lru_cache(128)
def _is_valid_text(text: str) -> bool:
    """Checking is slow, and most parameters differ only in their descriptions."""
    from entities.base.json_schemas import flaw

    return flaw(json.loads(text)) is None
