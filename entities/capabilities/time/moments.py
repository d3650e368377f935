"""One moment, from ISO 8601 or plain English."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo

from entities.base.times import spell
from entities.capabilities.time.clocks import (
    DAY_MINUTES,
    DEFAULT_MINUTES,
    PART,
    PART_HOURS,
    Clock,
    take_clock,
    take_zone,
)
from entities.capabilities.time.days import Day, take_day
from entities.capabilities.time.lengths import LENGTH, Length, length_of, without_fractions
from entities.capabilities.time.words import Phrase, Unclear, plain
from entities.interface import UserError

MAX_CHARS = 200
MAX_YEARS = 10
LATEST_PM_HOUR = 5
"""`tomorrow at 5` is in the afternoon."""

_ADVICE = "Write it as `<day> at <time>`, `in <number> <unit>` or `YYYY-MM-DDTHH:MM`."
"""It has no example, since a small model would copy that and set the wrong time."""
_PART_HOURS = PART_HOURS | {"night": 21}
_SYNONYMS = (
    (r"(?<=\d)t(?=\d\d:)", " "),
    (r"(?<=\d)z\b", " z"),
    (r"\btonight\b", "this night"),
    (rf"\blater (?=today|this {PART})|\b(at )?(the same|same|this) time\b(?=.*(tomorrow|next|in ))", ""),
    (r"(?<=tomorrow) (at )?(the same|same|this) time\b", ""),
    (r"\bin (about|around|exactly|another) ", "in "),
    (r"\b(the day) before\b", "1 day before"),
    (r"\bthe day after\b(?! tomorrow)", "1 day after"),
    (r"^due ", ""),
)


def parse_moment(text: str, now: float, zone: tzinfo) -> float:
    """A moment after `now`. A zone's name is looked up on disk, so call this in a thread."""
    if len(text) > MAX_CHARS:
        raise UserError(f"A time has at most {MAX_CHARS} characters. {_ADVICE}")
    text = " ".join(text.split())
    try:
        if found := _iso(text):
            moment = found.timestamp() if found.tzinfo else _placed(found, zone, now)
        else:
            moment = _english(text, int(now), zone)
    except Unclear as error:
        raise UserError(f"{text!r} is not one clear moment: {error}. {_ADVICE}") from None
    except (ValueError, OverflowError):  # past the ends of the calendar
        moment = float("inf")
    if moment <= now:
        raise UserError(f"{text!r} is in the past: it is now {spell(now, zone)}.")
    if moment > now + MAX_YEARS * 366 * 86_400:
        raise UserError(f"{text!r} is more than {MAX_YEARS} years away.")
    return moment


def _iso(text: str) -> datetime | None:
    with suppress(ValueError):
        return _at(date.fromisoformat(text), DEFAULT_MINUTES)
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    return None


def _english(text: str, now: int, own: tzinfo) -> float:
    text = without_fractions(plain(text))
    for pattern, meaning in _SYNONYMS:
        text = re.sub(pattern, meaning, text)
    phrase = Phrase(text.strip())
    if phrase.take("every|daily|weekly|monthly|hourly"):
        raise Unclear("it repeats, as only a routine does")
    named, abbreviation = take_zone(phrase, own, now)
    zone = named or own
    wall = datetime.fromtimestamp(now, zone).replace(tzinfo=None)

    ahead = _take_ahead(phrase)
    shift = Length()
    if not ahead and (match := phrase.take(rf"({LENGTH}) (before|after|from)")):
        shift = -length_of(match[1]) if match[2] == "before" else length_of(match[1])
    clock, day = take_clock(phrase), take_day(phrase, wall.date())
    if not (ahead or day) and (match := phrase.take("next (week|month|year)")):
        ahead = length_of(f"1 {match[1]}")
    part = phrase.take(rf"(this )?({PART})")
    if not clock and (part or (day and re.search(r"\d\.\d\d", phrase.rest))):
        clock = take_clock(phrase, bare=True)
    phrase.finish()

    if ahead:
        if day or (part and part[1]) or (ahead.seconds and (clock or part)):
            raise Unclear("it gives both a length of time and another time")
        if not (clock or part):
            start = ahead.on_calendar(wall)
            return (now if start == wall else start.replace(tzinfo=zone).timestamp()) + ahead.seconds
        day = Day((ahead.on_calendar(wall).date(),), "relative")
    if part and part[1]:
        if day and day.dates[0] != wall.date():
            raise Unclear("it names two days")
        day = Day((wall.date(),), "relative")
    if not (clock or part) and (not day or day.dates == (wall.date(),) or shift.seconds):
        raise Unclear("it gives no time of day")

    earliest = now - max(shift.seconds, 0)  # `an hour after 2pm` may be said at 2:20
    walls = _walls(day, clock, part[2] if part else "", wall)
    found = next((each for each in walls if _latest(each, zone) > earliest), None)
    if not found and not day and clock:
        found = _at(wall.date() + timedelta(1), _tomorrows(clock))
    found = shift.on_calendar(found or walls[-1]) + timedelta(seconds=clock.second if clock else 0)
    moment = _placed(found, zone, earliest)
    if abbreviation not in ("", actual := datetime.fromtimestamp(moment, zone).tzname()):
        raise Unclear(f"{zone} is on {actual} then, not {abbreviation}, so write {actual} or {zone}")
    return moment + shift.seconds


def _take_ahead(phrase: Phrase) -> Length | None:
    match = (
        phrase.take(rf"({LENGTH}) (?:from now|from today|later)")
        or phrase.take(rf"(?:in|after) ({LENGTH})(?: time)?(?! (?:before|after|from))")
        or phrase.take(rf"^\+?({LENGTH})$")
    )
    return length_of(match[1]) if match else None


def _walls(day: Day | None, clock: Clock | None, part: str, wall: datetime) -> list[datetime]:
    """What it may mean on the wall clock. The first that is still to come is meant."""
    today = wall.date()
    dates = day.dates if day else (today, today + timedelta(1))
    if part:
        minutes = clock.within(part) if clock else 60 * _PART_HOURS[part]
        if minutes >= DAY_MINUTES and dates[0] == today and (not day or day.kind == "relative"):
            dates = (today - timedelta(1), *dates)  # `tonight at 2` may be said at 1
        return [_at(each, minutes) for each in dates]
    if not clock:
        assert day
        last = dates[-1]
        return [datetime.combine(last, wall.time()) if day.kind == "relative" else _at(last, DEFAULT_MINUTES)]
    if len(clock.readings) == 1:
        return [_at(each, clock.readings[0]) for each in (dates if day else (today - timedelta(1), *dates))]
    may_be_24_hour = re.fullmatch(r"1[01]:\d\d", clock.text)
    if day and (dates != (today,) or day.kind == "numeric" or (may_be_24_hour and day.kind != "relative")):
        return [_at(each, clock.by_day(LATEST_PM_HOUR * (day.kind != "numeric"))) for each in dates]
    morning, evening = (_at(today, minutes) for minutes in clock.readings)
    if not day and morning <= wall < evening and may_be_24_hour:
        raise clock.needs_half()  # on the 24-hour clock, it is tomorrow's
    return [morning, evening]


def _tomorrows(clock: Clock) -> int:
    """Of an hour that has passed twice today."""
    if not 7 * 60 <= clock.readings[0] < 12 * 60:
        raise clock.needs_half()
    return clock.readings[0]


def _at(day: date, minutes: int) -> datetime:
    return datetime.combine(day, time()) + timedelta(minutes=minutes)


def _latest(wall: datetime, zone: tzinfo) -> float:
    return max(wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))


def _placed(wall: datetime, zone: tzinfo, now: float) -> float:
    """Of a time that clocks repeat, the first that is still to come."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if second < first:
        raise Unclear(f"clocks in {zone} skip {wall:%H:%M} on that day")
    return first if first > now else second
