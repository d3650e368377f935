"""Says what is wrong with a request in a person's words. No value is repeated, since one may be a secret."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from entities.api.routing import NAME_PATTERN

_BY_TYPE = {
    "missing": "This is required.",
    "extra_forbidden": "This key is unknown.",
    "string_too_short": "This must not be empty.",
    "string_too_long": "This may have {max_length:,} characters at most.",
    "too_long": "There may be {max_length:,} at most.",
    "greater_than": "This must be more than {gt:,}.",
    "greater_than_equal": "This must be {ge:,} or more.",
    "less_than": "This must be less than {lt:,}.",
    "less_than_equal": "This must be {le:,} or less.",
    "int_parsing": "This must be a whole number.",
    "int_from_float": "This must be a whole number.",
    "literal_error": "This must be {expected}.",
}
_BY_PATTERN = {
    NAME_PATTERN: "This must be one line of text, and not only spaces.",
    r"\S": "This must not be blank.",
}


def problems_of(error: ValidationError) -> dict[str, str]:
    """The first ten, by the dotted path of the value. That of the whole body is empty."""
    details = error.errors(include_url=False, include_input=False)[:10]
    return {".".join(map(str, detail["loc"]))[:200]: _worded(detail) for detail in details}


def _worded(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if detail["type"] == "string_pattern_mismatch":
        return _BY_PATTERN.get(context["pattern"], "This is not in a form that is accepted.")
    if wording := _BY_TYPE.get(detail["type"]):
        return wording.format_map(context)
    return detail["msg"].removeprefix("Value error, ")
