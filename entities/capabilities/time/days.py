"""The day that a phrase names."""

import re
from calendar import monthrange
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from entities.capabilities.time.words import MONTH, MONTHS, ORDINAL, WEEKDAY, WEEKDAYS, Phrase, Unclear

_NEAR = {"day after tomorrow": 2, "tomorrow": 1, "today": 0, "yesterday": -1}
_YEAR = r"(?:(?:,? (?:of )?|-)(?P<year>\d{4}|(?:next|this) year))?"
_WHICH_MONTH = rf"(?:of |in )?(?:the )?(?P<month>{MONTH}|(?:next |this )?month){_YEAR}"


@dataclass(frozen=True, slots=True)
class Day:
    dates: tuple[date, ...]
    """A weekday that is today's has a second, for a time that has passed."""
    kind: str = "named"
    """Or `relative`, as tomorrow is, or `numeric`."""


def add_months(day: date, months: int) -> date:
    """A day that the month lacks becomes its last."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def take_day(phrase: Phrase, today: date) -> Day | None:
    day = _numeric(phrase, today) or _within_month(phrase, today) or _named(phrase, today)
    if near := phrase.take("|".join(_NEAR)):
        found = today + timedelta(_NEAR[near[0]])
        if day and day.dates[0] != found:
            raise Unclear(f"{near[0]} is {_spelled(found)}")
        day = day or Day((found,), "relative")
    weekday = phrase.take(rf"(?:(this coming|this|coming|next) )?({WEEKDAY})")
    if not weekday:
        return day
    wanted = WEEKDAYS.index(weekday[2])
    if day:
        if day.dates[0].weekday() != wanted:
            raise Unclear(f"{_spelled(day.dates[0])} is a {day.dates[0]:%A}, not a {weekday[2].title()}")
        return Day(day.dates[:1], day.kind)
    if week := phrase.take("(this|next) week"):
        return Day((today + timedelta(wanted - today.weekday() + 7 * (week[1] == "next")),))
    ahead = (wanted - today.weekday()) % 7
    coming, following = today + timedelta(ahead), today + timedelta(ahead + 7)
    if weekday[1] == "next" and wanted > today.weekday():
        raise Unclear(
            f"{weekday[0]!r} could be {_spelled(coming)} or {_spelled(following)}, so give the date"
        )
    if ahead or weekday[1] == "this":
        return Day((coming,))
    return Day((following,) if weekday[1] else (coming, following))


def _numeric(phrase: Phrase, today: date) -> Day | None:
    if match := phrase.take(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)"):
        return Day((_date(today, int(match[4]), int(match[3]), match[1]),), "numeric")
    match = (
        phrase.take(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
        or phrase.take(r"(\d\d?)(/)(\d\d?)()")
        or phrase.take(r"(\d\d?)(\.)(\d\d?)\.()")
    )
    if not match:
        return None
    day, month = int(match[1]), int(match[3])
    if month > 12:
        day, month = month, day
    elif match[2] != "." and day <= 12 and day != month:
        raise Unclear(f"{match[0]!r} could have the day or the month first, so name the month")
    return Day((_date(today, day, month, "20" * (len(match[4]) == 2) + match[4]),), "numeric")


def _within_month(phrase: Phrase, today: date) -> Day | None:
    """Such as the last Friday of March."""
    match = phrase.take(rf"(?:(?P<nth>[1-5]th|last) (?P<what>{WEEKDAY}|day)|end) {_WHICH_MONTH}")
    if not match:
        return None
    for first in _months(match, today):
        days = [first + timedelta(at) for at in range(monthrange(first.year, first.month)[1])]
        days = [day for day in days if match["what"] in (None, "day", WEEKDAYS[day.weekday()])]
        index = int(match["nth"][0]) - 1 if match["nth"] not in (None, "last") else -1
        if index >= len(days):
            raise Unclear(f"{first:%B %Y} has only four {match['what'].title()}s")
        if days[index] >= today:
            break
    return Day((days[index],))


def _months(match: re.Match[str], today: date) -> list[date]:
    """The first days of those that it may mean."""
    this = today.replace(day=1)
    if match["month"] in MONTHS:
        first = _date(this, 1, MONTHS.index(match["month"]) + 1, match["year"])
        return [first] if match["year"] else [first, add_months(first, 12)]
    if match["year"]:
        raise Unclear("it names a year but no month")
    ahead = {"this month": [0], "next month": [1], "month": [0, 1]}[match["month"]]
    return [add_months(this, months) for months in ahead]


def _named(phrase: Phrase, today: date) -> Day | None:
    match = phrase.take(rf"(?P<day>\d\d?)(?:th|\.)?(?: of |[ -])?(?P<month>{MONTH}){_YEAR}")
    if match := match or phrase.take(rf"(?P<month>{MONTH}) (?:the )?(?P<day>\d\d?)(?:th)?{_YEAR}"):
        return Day((_date(today, int(match["day"]), MONTHS.index(match["month"]) + 1, match["year"]),))
    if not (match := phrase.take(ORDINAL)):
        return None
    which, number = phrase.take("(this|next) month"), int(match[0][:-2])
    month = add_months(today, which[1] == "next" if which else number < today.day)
    return Day((_date(today, number, month.month, str(month.year)),))


def _date(today: date, day: int, month: int, year: str | None) -> date:
    """With no year, the next such day."""
    named = {"this year": today.year, "next year": today.year + 1}
    for each in [named.get(year) or int(year)] if year else range(today.year, today.year + 9):
        with suppress(ValueError):
            if (found := date(each, month, day)) >= today or year:
                return found
    raise Unclear("the calendar has no such day")


def _spelled(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
