"""The `timezone` setting."""

from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Annotated

from pydantic import AfterValidator


def zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def known_zone(given: str) -> str:
    name = given.strip() or "UTC"
    with suppress(KeyError, ValueError, OSError):
        zone(name)
        return name
    from difflib import get_close_matches
    from zoneinfo import available_timezones

    names = {known.lower(): known for known in available_timezones()}
    word = name[:80].lower().replace(" ", "_")
    if word in names:
        return names[word]
    near = [known for known in names if known.endswith(f"/{word}")] or get_close_matches(word, names, n=1)
    hint = f"Did you mean `{names[min(near)]}`?" if near else "Write an IANA name, such as Europe/Berlin."
    raise ValueError(f"not a time zone. {hint}")


ZoneName = Annotated[str, AfterValidator(known_zone)]
