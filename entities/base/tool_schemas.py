"""A schema as a model is sent it."""

from collections.abc import Iterator, Mapping
from typing import Any

_NOT_SENT = {
    *("pattern", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minProperties", "maxProperties"),
    *("patternProperties", "propertyNames", "title"),
}
"""Whoever runs the tool checks these. Servers that turn a schema into a grammar refuse many of them."""
_HOLDS_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains")
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_NAMED = ("properties", "$defs", "definitions")
_RARELY_HOLDS = (
    *("additionalItems", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "contentSchema"),
    *("dependentSchemas", "dependencies"),
)
_NULL = {"type": "null"}


def lean(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Names, types, choices and descriptions, without limits and without what goes without saying."""
    return {"type": "object", "properties": {}, **_lean(dict(schema))}


def closed(schema: Mapping[str, Any]) -> dict[str, Any]:
    """For a provider's structured output: without limits, and with no keys but the listed ones."""
    result: dict[str, Any] = _lean(dict(schema))
    for part in subschemas(result):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return result


def is_strict(schema: Mapping[str, Any]) -> bool:
    """Whether OpenAI can enforce it, which takes an object at the top and every key required."""
    objects = [part for part in subschemas(schema) if part.get("type") == "object"]
    return schema.get("type") == "object" and all(
        part.get("additionalProperties") is False
        and {*part.get("required", ())} >= {*part.get("properties", ())}
        for part in objects
    )


def subschemas(part: Any) -> Iterator[dict[str, Any]]:
    """This one and all within it."""
    if isinstance(part, list):
        for inner in part:
            yield from subschemas(inner)
    elif isinstance(part, dict):
        yield part
        for key, value in list(part.items()):
            if key in (*_HOLDS_NAMED, *_RARELY_HOLDS[-2:]) and isinstance(value, dict):
                yield from subschemas(list(value.values()))
            elif key in (*_HOLDS_ONE, *_HOLDS_LIST, *_RARELY_HOLDS):
                yield from subschemas(value)


def _lean(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("default", ...) is None and _NULL in part.get("anyOf", ()):  # it can be left out instead
        others = [branch for branch in part["anyOf"] if branch != _NULL]
        rest = {key: value for key, value in part.items() if key != "anyOf"}
        part = (others[0] if len(others) == 1 else {"anyOf": others}) | rest
    kept: dict[str, Any] = {}
    for key, value in part.items():
        if key in _NOT_SENT or (key in ("default", "additionalProperties") and not value):
            continue
        if key in _HOLDS_ONE:
            value = _lean(value)
        elif key in _HOLDS_LIST:
            value = [_lean(branch) for branch in value]
        elif key in _HOLDS_NAMED:
            value = {name: _lean(inner) for name, inner in value.items()}
        kept[key] = value
    return kept
