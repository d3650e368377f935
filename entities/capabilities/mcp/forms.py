"""A server's question in words for a person, and the check of what they answered."""

import re
from collections.abc import Mapping
from typing import Any

from entities.interface import ToolError

MAX_QUESTION_CHARS = 4000


def in_words(params: Mapping[str, Any]) -> str:
    """`params` are those of `elicitation/create`, as on the wire."""
    message = str(params["message"]).strip()[:MAX_QUESTION_CHARS]
    if "url" in params:
        return (
            f"{message}\n\nIf you agree, open this address, and tell me when you are done:\n{params['url']}"
        )
    required = params["requestedSchema"].get("required") or ()
    lines = [_line(name, field, name in required) for name, field in fields(params).items()]
    return "\n\n".join(filter(None, [message, "\n".join(lines)]))


def verbatim(words: str) -> str:
    """What an Entity says is Markdown, in which a server's words could change, or hide where a link leads."""
    if not re.search(r"[*_`~<>\[\\|#]", words):
        return words
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}\n{words}\n{fence}"


def fields(params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = params.get("requestedSchema", {}).get("properties", {})
    return found


def checked(params: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any] | None:
    """The content of an accepting answer, with the defaults filled in."""
    from jsonschema import Draft202012Validator, FormatChecker

    if "url" in params:
        return None
    form, problems = fields(params), []
    given = {name: value for name, value in values.items() if value is not None}
    content = {name: field["default"] for name, field in form.items() if field.get("default") is not None}
    content |= given
    for name, value in given.items():
        if name not in form:
            problems.append(f"`{name}` is not a field. They are: {', '.join(form) or 'none'}")
        elif not _is_plain(value):
            problems.append(f"`{name}` must be a text, a number, a flag or a list of texts")
        else:
            rules = {key: rule for key, rule in form[name].items() if key != "pattern"}
            errors = Draft202012Validator(rules, format_checker=FormatChecker()).iter_errors(value)
            problems += [f"`{name}`: {error.message}" for error in errors]
    required = params["requestedSchema"].get("required") or ()
    problems += [f"`{name}` is required" for name in required if name not in content]
    if problems:
        raise ToolError(f"The answer was not sent, and the question is still open. {'; '.join(problems)}.")
    return content


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(each, str) for each in value)
    return isinstance(value, str | int | float)


def _line(name: str, field: Mapping[str, Any], required: bool) -> str:
    notes = [] if required else ["optional"]
    if choices := _choices(field):
        notes.append(f"one of {choices}")
    elif choices := _choices(field.get("items", {})):
        notes.append(f"any of {choices}")
    elif field.get("type") == "boolean":
        notes.append("yes or no")
    if (default := field.get("default")) is not None:
        notes.append(f"default: {_spoken(default)}")
    about = f": {field['description']}" if field.get("description") else ""
    return f"- {field.get('title') or name}{about}" + (f" ({'; '.join(notes)})" if notes else "")


def _choices(field: Mapping[str, Any]) -> str:
    options = field.get("oneOf") or field.get("anyOf") or ()
    titles = [option.get("title", option["const"]) for option in options if "const" in option]
    names = field.get("enumNames")
    return _spoken(titles or (names if isinstance(names, list) else field.get("enum", [])))


def _spoken(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spoken, value))
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)
