"""One moment, from ISO 8601 or plain English."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from entities.base.times import spell
from entities.interface import UserError

MAX_CHARS = 200
MAX_YEARS = 10
DEFAULT_TIME = time(9)
"""For a day that is given with no time."""

_ADVICE = "Write it as `<day> at <time>`, `in <number> <unit>` or `YYYY-MM-DDTHH:MM`."
"""It has no example, since a small model would copy that and set the wrong time."""
_BARE_HOUR = re.compile(r"\bat (\d{1,2})(?:[:.](\d\d))?(?: o'?clock)?(?![\d:.]| ?[ap]\.?m\b)")
_LATE_IN_THE_DAY = re.compile(r"\b(?:(in the |this )?(?:afternoon|evening)|(at )?night|tonight)\b")
_IN_THE_MORNING = re.compile(r"\b(?:in the |this )?morning\b")
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]m\b")
_UNCLEAR = re.compile(r"^[\d\W]*$(?<!:\d\d)|\b\d{1,2}/\d{1,2}\b|\b(?:every|each|daily|weekly)\b")
_FRACTIONS = {
    "half an hour": "30 minutes",
    "a quarter of an hour": "15 minutes",
    "an hour and a half": "90 minutes",
}


def parse_moment(text: str, now: float, zone: tzinfo) -> float:
    """A moment after `now`. English loads dateparser, which takes a while, so call this in a thread."""
    if len(text) > MAX_CHARS:
        raise UserError(f"A time has at most {MAX_CHARS} characters. {_ADVICE}")
    text, moment = " ".join(text.split()), None
    with suppress(ValueError, OverflowError):
        found = _iso(text) or _english(text.lower().replace(".m.", "m"), int(now), zone)
        if found:
            moment = (found if found.tzinfo else found.replace(tzinfo=zone)).timestamp()
    if moment is None:
        raise UserError(f"{text!r} is not one clear moment. {_ADVICE}")
    if moment <= now:
        raise UserError(f"{text!r} is in the past: it is now {spell(now, zone)}.")
    if moment > now + MAX_YEARS * 366 * 86_400:
        raise UserError(f"{text!r} is more than {MAX_YEARS} years away.")
    return moment


def _iso(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), DEFAULT_TIME)
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    return None


def _english(text: str, now: int, zone: tzinfo) -> datetime | None:
    """dateparser works on the wall clock here, as if it were UTC, so that it never converts."""
    if _UNCLEAR.search(text):
        return None
    text = _plain(text)
    wall = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    found, has_time = _read(text, wall, UTC)
    if found is None:
        return None
    if found.tzinfo:  # the text names a zone of its own
        return _read(text, wall, zone)[0]
    second = timedelta(seconds=1)
    if _read(text, wall + second, UTC)[0] == found + second:
        # "In 2 hours" is elapsed time, and "in 2 days" is the same time of day, whatever clocks do meanwhile.
        is_elapsed = (found - wall) % timedelta(days=1) or "hour" in text
        return datetime.fromtimestamp(now, UTC) + (found - wall) if is_elapsed else found
    if not has_time and found.time() == time():
        found = datetime.combine(found, DEFAULT_TIME)
    week_before = found - timedelta(weeks=1)
    only_a_weekday = re.fullmatch(rf"(on )?{found:%a}[a-z]*( at)? [\d:]+ ?([ap]m)?", text, re.IGNORECASE)
    return week_before if only_a_weekday and week_before > wall else found


def _plain(text: str) -> str:
    """Rewrites what dateparser would misread: it takes the 9 of "at 9" for September, or drops it."""
    for phrase, minutes in _FRACTIONS.items():
        text = text.replace(phrase, minutes)
    is_late = _LATE_IN_THE_DAY.search(text) is not None

    def clock(match: re.Match[str]) -> str:
        hour = int(match[1])
        return f"at {hour + 12 * (is_late and hour < 12)}:{match[2] or '00'}"

    text = _BARE_HOUR.sub(clock, text)
    if _CLOCK.search(text):
        text = _IN_THE_MORNING.sub("", _LATE_IN_THE_DAY.sub("", text))
    return " ".join(text.split())


def _read(text: str, base: datetime, zone: tzinfo) -> tuple[datetime | None, bool]:
    from dateparser.date import DateDataParser

    parser = DateDataParser(
        languages=["en"],
        settings={
            "RELATIVE_BASE": base,
            "TIMEZONE": str(zone),
            "PREFER_DATES_FROM": "future",
            "RETURN_TIME_AS_PERIOD": True,
        },
    )
    data = parser.get_date_data(text)
    return data.date_obj, data.period == "time"
