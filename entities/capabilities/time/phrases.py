"""A routine's schedule, from cron or plain English. A word that is not understood is an error, never skipped."""

import re
from dataclasses import replace
from datetime import tzinfo

from entities.capabilities.time.rules import Rule
from entities.interface import UserError

MAX_CHARS = 200
MAX_INTERVAL_DAYS = 366
DEFAULT_HOUR = 9

_ADVICE = (
    "Write 5-field cron, such as `0 9 * * 1-5`, or English such as `every 15 minutes`, `every weekday at 9am`, "
    "`every monday and thursday at 18:30`, `every other day` or `first of every month`."
)
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAY_NUMBERS = {
    **{form: str(at) for at, day in enumerate(_DAYS) for form in (day, day[:3], day[:4], day[:5])},
    "weekday": "1-5",
    "workday": "1-5",
    "weekend": "0,6",
}
_HOURS = {"morning": 8, "afternoon": 14, "evening": 18, "night": 23}
_COUNTS = {"other": 2, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "ten": 10, "twelve": 12}
_SYNONYMS = (
    (r"\bhourly\b", "every hour"),
    (r"\b(daily|everyday)\b", "every day"),
    (r"\bnightly\b", "every night"),
    (r"\bweekly\b", "every week"),
    (r"\bmonthly\b", "every month"),
    (r"\btwice (a|every) day\b", "every day at 9:00 and 18:00"),
    (r"\b(each|once an?)\b", "every"),
    (r"\bhalf (an )?hour\b", "30 minutes"),
    (r"\bnoon\b", "12pm"),
    (r"\bmidnight\b", "12am"),
    (r"\b(on|in|the|and|o'clock)\b|[,&]|\.$", " "),
)
_COUNT = rf"(?:(\d{{1,6}}|{'|'.join(_COUNTS)}) ?)?"
_TIME = r"(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?(?!\w)"
_TIMES = re.compile(rf"(?:\bat |\b(?=\d{{1,2}}(?::\d| ?[ap]m)))(?:{_TIME} ?)+")
_CRON = re.compile(r"[\d*][\d*,/-]* [\d*][\d*,/-]*( \S+){3}")


def parse_schedule(text: str, now: float, zone: tzinfo) -> Rule:
    from cronsim import CronSimError

    if len(text) > MAX_CHARS:
        raise UserError(f"A schedule has at most {MAX_CHARS} characters. {_ADVICE}")
    words = " ".join(text.lower().split())
    try:
        rule = Rule(words) if _CRON.fullmatch(words) else _english(words.removeprefix("@"), now)
        first = replace(rule, every_days=1).next_after(now, zone)
    except (CronSimError, ValueError) as error:
        raise UserError(f"{text!r} is not a schedule: {error}. {_ADVICE}") from None
    if first is None:
        raise UserError(f"{text!r} never comes.")
    return replace(rule, start=first) if rule.every_days > 1 else rule


def _english(words: str, now: float) -> Rule:
    words = words.replace(".m.", "m")
    for pattern, meaning in _SYNONYMS:
        words = " ".join(re.sub(pattern, meaning, words).split())
    if match := re.fullmatch(rf"every {_COUNT}(?:(m|mins?|minutes?)|h|hrs?|hours?)", words):
        return _interval(_count(match[1]) * (1 if match[2] else 60), now)
    times = [found for clause in _TIMES.finditer(words) for found in re.findall(_TIME, clause[0])]
    rest = _TIMES.sub(" ", words).split()
    parts = [word.removesuffix("s") for word in rest if word.removesuffix("s") in _HOURS]
    rest = [word for word in rest if word.removesuffix("s") not in _HOURS]
    days, every_days = _days("every day" if parts and rest in ([], ["every"]) else " ".join(rest))
    part = parts[0] if len(parts) == 1 else ""
    clock = [_clock(hour, minute, half, part) for hour, minute, half in times]
    clock = clock or [(_HOURS[part], 0) for part in parts] or [(DEFAULT_HOUR, 0)]
    hours, minutes = (sorted(set(column)) for column in zip(*clock, strict=True))
    if len(hours) * len(minutes) != len(set(clock)):
        raise ValueError("times with different minutes need a routine each")
    return Rule(f"{','.join(map(str, minutes))} {','.join(map(str, hours))} {days}", every_days)


def _count(word: str | None) -> int:
    count = _COUNTS.get(word or "") or int(word or 1)
    if not count:
        raise ValueError("the interval is 0")
    return count


def _within_a_year(days: float) -> None:
    if days > MAX_INTERVAL_DAYS:
        raise ValueError("the interval is longer than a year")


def _interval(minutes: int, now: float) -> Rule:
    """Cron starts over each hour and each day, so it serves only for what divides them."""
    _within_a_year(minutes / 1440)
    if minutes < 60 and 60 % minutes == 0:
        return Rule(f"*/{minutes} * * * *")
    if minutes < 1440 and minutes % 60 == 0 and 1440 % minutes == 0:
        return Rule(f"0 */{minutes // 60} * * *")
    return Rule(every_seconds=60 * minutes, start=int(now))


def _days(words: str) -> tuple[str, int]:
    """Cron's last three fields, and the stride in days."""
    month = r"(?:(first|last|\d{1,2})(?:st|nd|rd|th)?(?: day)?)"
    if match := re.fullmatch(rf"(?:every )?{month} of (?:every )?month|every month(?: {month})?", words):
        day = match[1] or match[2] or "1"
        return {"first": "1", "last": "L"}.get(day, day) + " * *", 1
    if match := re.fullmatch(rf"every {_COUNT}days?", words):
        _within_a_year(_count(match[1]))
        return "* * *", _count(match[1])
    match = re.fullmatch(rf"(?:every {_COUNT}(weeks?\b)? ?)?(.*)", words)
    assert match
    names, weeks = match[3].split() or (["monday"] if match[2] else []), _count(match[1])
    numbers = [_DAY_NUMBERS.get(name) or _DAY_NUMBERS.get(name.removesuffix("s"), "") for name in names]
    if not numbers or "" in numbers:
        raise ValueError("it does not say on which days, in words that are understood")
    if weeks > 1 and len("".join(numbers)) > 1:
        raise ValueError("a routine that skips weeks runs on one day of the week")
    _within_a_year(7 * weeks)
    return f"* * {','.join(numbers)}", 7 * weeks if weeks > 1 else 1


def _clock(hour_text: str, minute: str, half: str, part_of_day: str) -> tuple[int, int]:
    hour = int(hour_text)
    if not half and 0 < hour <= 12 and part_of_day not in ("", "morning"):
        half = "am" if part_of_day == "night" and hour % 12 < 6 else "pm"
    if half and not 0 < hour <= 12:
        raise ValueError(f"{hour}{half} is not a time")
    return hour % 12 + 12 * (half == "pm") if half else hour, int(minute or 0)
