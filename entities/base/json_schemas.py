"""JSON Schemas that callers send. One may be built to take for ever, so checking against it has a time limit."""

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from functools import cache
from time import thread_time
from typing import Any
from uuid import UUID

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from pydantic import TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from entities.base.json_size import json_chars
from entities.base.tool_schemas import subschemas

MAX_CHARS = 32_000
MAX_DEPTH = 32
MAX_PROBLEMS = 5
MAX_PATTERN_CHARS = 100_000
"""Of all of a schema's patterns, once their repeats are written out, as compiling does."""

_ONLY_DESCRIBES = {"title", "description", "$schema"}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID}
_PATTERN_TOKEN = regex.compile(
    r"(?s)\\.|\[\^?+\]?+(?:\\.|\[:\^?[\w &.=:/-]*:\]|[^\]])*+\]?|\{([0-9]+)[0-9,]*\}|."
)
_HIDES_REPEATS = regex.compile(r"(?<!\\)(?:\\\\)*\(\?[\w-]*(?:[#x]|V1)")


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raises `ValueError`, saying what to mend."""
    json.dumps(schema, allow_nan=False)
    if json_chars(schema) > MAX_CHARS or _depth(schema) > MAX_DEPTH:
        raise ValueError(f"a schema may have {MAX_CHARS:,} characters and {MAX_DEPTH} levels at most")
    if error := flaw(schema, _dialect(schema)):
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message[:200]}")
    if schema.keys() - _ONLY_DESCRIBES and schema.keys().isdisjoint(_dialect(schema).VALIDATORS):
        raise ValueError(
            'any value would fit this schema. Write one such as {"type": "object", "properties": {…}}'
        )
    room = MAX_PATTERN_CHARS
    for part in subschemas(schema):
        _check_part(part, schema, is_root=part is schema)
        if isinstance(pattern := part.get("pattern"), str):
            room -= _check_pattern(pattern, room)
    # Twice, since one collection of garbage can take this long.
    if isinstance(found := _problems(schema, {}, 0.05), str) and _problems(schema, {}, 0.05) == found:
        raise ValueError(found)


def flaw(schema: Any, dialect: Any = Draft202012Validator) -> ValidationError | None:
    """The first way in which it is no schema of this dialect."""
    return next(_meta_validator(dialect).iter_errors(schema), None)


def problems(schema: Mapping[str, Any], value: Any, seconds: float) -> str | None:
    """How the value fails a schema that passed `check_schema`. This blocks for so many seconds at most."""
    found = _problems(schema, value, seconds)
    if isinstance(found, str):
        return found
    best = (best_match([error]) for error in found)
    return "; ".join(f"at {error.json_path}: {error.message[:300]}" for error in best) or None


def _check_part(part: Mapping[str, Any], root: Mapping[str, Any], *, is_root: bool) -> None:
    refused = {"patternProperties", "$dynamicRef", "$recursiveRef", *(() if is_root else ("$id", "$schema"))}
    if found := refused & part.keys():
        raise ValueError(f"`{min(found)}` is not supported there")
    if isinstance(reference := part.get("$ref"), str):
        places = {f"#/{key}/{name}" for key in ("$defs", "definitions") for name in root.get(key, ())}
        if reference not in ("#", *places):
            raise ValueError(f"the $ref {reference[:80]!r} must be `#`, or name one of this schema's $defs")


def _check_pattern(pattern: str, room: int) -> int:
    """Returns its length with each repeat written out."""
    size, item_start, group_starts = 0, 0, []
    try:
        if _HIDES_REPEATS.search(pattern):
            raise regex.error("comments and the flags x and V1 are not supported")
        for token in _PATTERN_TOKEN.finditer(pattern):
            if token[1] or token[0] == "+":
                size += (size - item_start) * int((token[1] or "1").lstrip("0")[:9] or 0)
            else:
                if token[0] == "(":
                    group_starts.append(size)
                item_start = group_starts.pop() if token[0] == ")" and group_starts else size
                size += len(token[0])
            if size > room:
                raise regex.error("it repeats too often, alone or with the schema's other patterns")
        regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"the pattern {pattern[:80]!r} can't be used: {error}") from None
    return size


@cache
def _meta_validator(dialect: Any) -> Any:
    # With `$schema`, a reference to another part of the meta-schema would leave `_unique`.
    parts = [
        (uri, specification_with(part.contents["$schema"]).create_resource(_without_dialect(part.contents)))
        for uri, part in META_SCHEMAS.items()
    ]
    extended: Any = validators.extend(dialect, {"uniqueItems": _unique})  # type: ignore[no-untyped-call]
    return extended(_without_dialect(dialect.META_SCHEMA), registry=Registry().with_resources(parts).crawl())


def _without_dialect(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in schema.items() if key != "$schema"}


def _problems(schema: Mapping[str, Any], value: Any, seconds: float) -> list[ValidationError] | str:
    deadline, dialect = thread_time() + seconds, _dialect(schema)

    def timed(check: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            if thread_time() > deadline:
                raise TimeoutError
            return check(*arguments)

        return run

    def pattern(_: Any, wanted: str, text: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(text, str) and not regex.search(wanted, text, timeout=seconds):
            yield ValidationError(f"{text!r} does not match {wanted!r}")

    ours = {"pattern": pattern, "format": _format, "uniqueItems": _unique}
    checks = {keyword: timed(check) for keyword, check in (dialect.VALIDATORS | ours).items()}
    bounded: Any = validators.extend(dialect, checks)  # type: ignore[no-untyped-call]
    # With `$schema`, a reference to the root would leave these checks. An empty registry fetches nothing.
    try:
        errors = bounded(_without_dialect(schema), registry=Registry()).iter_errors(value)
        return [error for error, _ in zip(errors, range(MAX_PROBLEMS), strict=False)]
    except (TimeoutError, RecursionError, Unresolvable):
        return "checking against the schema takes too long, or it refers to itself without end"


def _unique(_: Any, wanted: bool, items: Any, __: Any) -> Iterator[ValidationError]:
    """The library compares each pair of items that it can't sort."""
    if wanted and isinstance(items, list) and len(set(map(_hashable, items))) < len(items):
        yield ValidationError(f"{items!r} has non-unique elements")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _format(_: Any, name: str, text: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(text, str) and name in _FORMATS:
        try:
            _reader(name).validate_strings(text, strict=True)
        except ValueError:
            yield ValidationError(f"{text!r} is not a {name}{' in ISO 8601' * (name != 'uuid')}")


@cache
def _reader(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_FORMATS[name])


def _dialect(schema: Mapping[str, Any]) -> Any:
    named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, Draft202012Validator) if named else Draft202012Validator


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [inner for each in level if isinstance(each, dict | list) for inner in _inside(each)]:
        depth += 1
    return depth


def _inside(value: dict[str, Any] | list[Any]) -> Any:
    return value.values() if isinstance(value, dict) else value
