"""The days on which a schedule runs, as cron's last three fields."""

import re
from calendar import monthrange
from dataclasses import dataclass, replace

from entities.capabilities.time.words import MONTH, MONTHS, ORDINAL, WEEKDAY, WEEKDAYS, Phrase, Unclear

MAX_INTERVAL_DAYS = 366

_DAYS = rf"(?:({WEEKDAY})(?: ?- ?| (?:to|through|thru|till) )({WEEKDAY})|{WEEKDAY}|weekday|weekend)"
_AND = r"(?:,? and |, ?| or |/| )"
EXCEPT = rf"(?:except|but not|but|excluding)(?: on| for)?(?: the)? {_DAYS}(?:{_AND}{_DAYS})*"
_NTH = rf"(?:{ORDINAL}|last)"
_NTHS = rf"{_NTH}(?:{_AND}(?:the )?{_NTH})*"
_LEAP_YEAR = 2000
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30.5}


@dataclass(frozen=True, slots=True)
class Days:
    of_month: tuple[str, ...] = ()
    months: tuple[int, ...] = ()
    of_week: tuple[str, ...] = ()
    every: int = 1
    unit: str = "day"

    def fields(self) -> list[str]:
        """A month that lacks the 29th, 30th or 31st has its last day in its place."""
        days = ",".join(dict.fromkeys("L" if day == "31" else day for day in self.of_month)) or "*"
        months = ",".join(map(str, self.months)) or "*"
        if self.months == (2,):
            days = re.sub("29|30", "L", days)
        in_february = re.search("29|30", days) and 2 in (self.months or [2])
        return [f"{days} {months} {','.join(self.of_week) or '*'}", *(["L 2 *"] if in_february else [])]

    def a_day_later(self) -> "Days":
        """For the small hours of these days' nights."""
        if self.of_month or self.every > 1 or not all(map(str.isdigit, self.of_week)):
            raise Unclear("the night ends on another day, so give that day and the time with am")
        return replace(self, of_week=_cron({int(day) for day in self.of_week}))


def take_days(phrase: Phrase) -> Days | None:
    left_out = _weekdays(match[0]) if (match := phrase.take(EXCEPT)) else set()
    every, unit = _take_period(phrase)
    if not left_out and (days := _take_of_month(phrase, every, unit)):
        return days
    named = _weekdays(" ".join(match[0] for match in phrase.take_all(rf"{_DAYS}(?:/{_DAYS})*")))
    if not (named or unit or left_out):
        return None
    if unit not in ("", "day", "week") or (unit == "day" and every > 1 and (named or left_out)):
        raise Unclear("it does not say which of those weekdays")
    if left_out and not (named := (named or set(range(7 * (unit != "week")))) - left_out):
        raise Unclear("it leaves no day to run on")
    return Days(of_week=_cron(named or ({0} if unit == "week" else set())), every=every, unit=unit or "day")


def _take_period(phrase: Phrase) -> tuple[int, str]:
    if phrase.take(rf"every other(?= {WEEKDAY}| weekend)"):
        return 2, "week"
    match = phrase.take(
        r"(?:every|(?<=of )the|(?<=in )the) (?:(\d{1,6}|other) ?|(\d\d?)th (?!day of))?(day|week|month|quarter|year)s?"
        r"|(?<=of )month"
    )
    if not match:
        return 1, ""
    count, unit = 2 if match[1] == "other" else int(match[1] or match[2] or 1), match[3] or "month"
    require_interval(count * _UNIT_DAYS.get(unit, MAX_INTERVAL_DAYS))
    return count, unit


def require_interval(days: float) -> None:
    if not days:
        raise Unclear("the interval is 0")
    if days > MAX_INTERVAL_DAYS:
        raise Unclear("the interval is longer than a year")


def _take_of_month(phrase: Phrase, every: int, unit: str) -> Days | None:
    if unit in ("day", "week"):
        return None
    has_month = re.search(rf"\b{MONTH}\b", phrase.rest)
    of_week: list[str] = []
    of_month: list[str] = []
    if match := phrase.take(rf"({_NTHS}) ({WEEKDAY})"):
        if not unit and not has_month:
            raise Unclear(f"{match[0]!r} needs `of the month`, or else write `every <number> weeks on <day>`")
        day = (WEEKDAYS.index(match[2]) + 1) % 7
        of_week = [f"{day}L" if nth == "last" else f"{day}#{nth[:-2]}" for nth in re.findall(_NTH, match[1])]
    elif phrase.take("last weekday"):
        of_month = ["LW"]
    else:
        bare = r"|\d\d?" if has_month else r"|day \d\d?"
        found = phrase.take_all(rf"{_NTH}(?: days?)?|end|start|beginning{bare}")
        of_month = [_day_of_month(match[0]) for match in found]
    if not (of_week or of_month):
        if not (unit or has_month) or re.search(_DAYS, phrase.rest):
            return None
        of_month = ["1"]
    months = sorted({MONTHS.index(match[0]) + 1 for match in phrase.take_all(MONTH)})
    if len(months) > 1 and len(of_month) > 1:
        raise Unclear("several dates in the year need a routine each")
    if months and (every > 1 or unit == "quarter" or not (unit or re.search(r"\bevery\b", phrase.rest))):
        raise Unclear("a date repeats only with `every year`")
    if unit in ("quarter", "year") and not months:
        at_end = of_month[:1] in (["L"], ["LW"]) or any(day.endswith("L") for day in of_week)
        step = 3 if unit == "quarter" else 12
        months = list(range(step if at_end else 1, 13, step))
    if len(months) == 1 and any(
        day.isdigit() and int(day) > monthrange(_LEAP_YEAR, *months)[1] for day in of_month
    ):
        raise Unclear("the calendar has no such day")
    return Days(tuple(of_month), tuple(months), tuple(of_week), every, "month")


def _day_of_month(text: str) -> str:
    if text.startswith(("last", "end")):
        return "L"
    if not 1 <= (day := int(re.sub(r"\D", "", text) or 1)) <= 31:
        raise Unclear("the calendar has no such day")
    return str(day)


def _weekdays(text: str) -> set[int]:
    """Monday is 0."""
    found: set[int] = set()
    for match in re.finditer(_DAYS, text):
        span = {"weekday": ("monday", "friday"), "weekend": ("saturday", "sunday")}.get(match[0])
        first, last = map(WEEKDAYS.index, span or (match[1] or match[0], match[2] or match[0]))
        found.update((first + at) % 7 for at in range((last - first) % 7 + 1))
    return found


def _cron(weekdays: set[int]) -> tuple[str, ...]:
    return tuple(map(str, sorted({(day + 1) % 7 for day in weekdays})))
