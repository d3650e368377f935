"""A routine's schedule, from cron or plain English. A word that is not understood is an error, never skipped."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from itertools import pairwise
from zoneinfo import ZoneInfo

from entities.capabilities.time.clocks import (
    DAY_MINUTES,
    DEFAULT_MINUTES,
    PART,
    PART_HOURS,
    Clock,
    take_clock,
    take_zone,
)
from entities.capabilities.time.lengths import LENGTH, length_of, without_fractions
from entities.capabilities.time.repeats import EXCEPT, Days, require_interval, take_days
from entities.capabilities.time.rules import Rule
from entities.capabilities.time.words import MONTH, ORDINAL, WEEKDAY, Phrase, Unclear, plain
from entities.interface import UserError

MAX_CHARS = 200

_ADVICE = (
    "Write 5-field cron, such as `0 9 * * 1-5`, or English such as `every 15 minutes`, `every weekday at 9am`, "
    "`every monday and thursday at 18:30`, `every other day` or `first of every month`."
)
_CRON = re.compile(r"[\d*][\d*,/-]* [\d*][\d*,/-]*( [^\s;]+){3}")
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SYNONYMS = (
    (r"\b(daily|everyday|every single day)\b", "every day"),
    (r"\bfortnightly\b|\bevery fortnight\b", "every 2 weeks"),
    (r"\bannually\b", "every year"),
    (r"\b(hour|night|week|month|quarter|year)ly\b", r"every \1"),
    (r"\bonce (an?|per|every)\b", "every"),
    (r"\btwice\b", "2 times"),
    (r"\b(work|working|business|week) ?days?\b", "weekday"),
    (r"\bweeknights?\b", "weekday night"),
    (r"\bevery (?=(minute|min|hour)\b)", "every 1 "),
    (r"\bevery other (?=minute|hour)", "every 2 "),
    (r"\bon the hour\b", ""),
    (rf"\bfrom (?={WEEKDAY} (to|through|till) )", ""),
)
_TIME = r"(?:\d\d?(?:[:.]\d\d)?(?: ?[ap]m)?|noon|midnight)"
_WINDOW = rf"(?:from |between )?({_TIME})(?: ?- ?| (?:to|and|until|till) )({_TIME})"
_DAY_OR_TIME = re.compile(
    rf"{EXCEPT}|(?P<day>\b(?:{WEEKDAY}|weekday|weekend|every day|{ORDINAL}|last|(?:\d\d? )?{MONTH})\b)"
    rf"|(?P<time>\bat \d+|\d:\d|\d ?[ap]m\b|\b(?:noon|midnight)\b)|(?P<part>\b{PART}\b)"
)
_SEPARATOR = r"[,;]|\band\b"


def parse_schedule(text: str, now: float, zone: tzinfo) -> Rule:
    from cronsim import CronSimError

    if len(text) > MAX_CHARS:
        raise UserError(f"A schedule has at most {MAX_CHARS} characters. {_ADVICE}")
    words = " ".join(text.lower().split())
    words = _MACROS.get(words, words)
    try:
        rule = Rule(words) if _CRON.fullmatch(words) else _english(words.removeprefix("@"), now, zone)
        unstrided = replace(rule, every_days=1, every_weeks=1, every_months=1)
        first = unstrided.next_after(now, zone)
    except (CronSimError, ValueError) as error:
        raise UserError(f"{text!r} is not a schedule: {error}. {_ADVICE}") from None
    if first is None:
        raise UserError(f"{text!r} never comes.")
    return rule if rule == unstrided else replace(rule, start=first)


def _english(words: str, now: float, own: tzinfo) -> Rule:
    words = without_fractions(plain(words))
    for pattern, meaning in _SYNONYMS:
        words = " ".join(re.sub(pattern, meaning, words).split())
    if re.search(rf"\b(starting|until|till|ending)( on| in| from)?( the| next)? ({MONTH}|{ORDINAL})", words):
        raise Unclear("a routine has no first or last date")
    phrase = Phrase(words)
    zone = take_zone(phrase, own, now)[0]
    if zone and not isinstance(zone, ZoneInfo):
        raise Unclear("a routine's zone needs a name, such as Europe/Berlin")
    if match := re.fullmatch(rf"every ({LENGTH})", words):
        length = length_of(match[1])
        if length.seconds and not length.months:
            return _interval(length.seconds + 86_400 * length.days, now)
    rules = [_clause(Phrase(clause)) for clause in _clauses(phrase.rest)]
    if len(rules) > 1 and any(rule != Rule(rule.cron) for rule in rules):
        raise Unclear("one that skips days, weeks or months needs a routine of its own")
    return replace(rules[0], cron=";".join(rule.cron for rule in rules), zone=str(zone or ""))


def _minutes(seconds: int) -> int:
    require_interval(seconds / 86_400)
    if seconds % 60:
        raise Unclear("an interval is in whole minutes")
    return seconds // 60


def _interval(seconds: int, now: float) -> Rule:
    """Cron starts over each hour and each day, so it serves only for what divides them."""
    minutes = _minutes(seconds)
    if minutes < 60 and 60 % minutes == 0:
        return Rule(f"*/{minutes} * * * *")
    if minutes < DAY_MINUTES and minutes % 60 == 0 and DAY_MINUTES % minutes == 0:
        return Rule(f"0 */{minutes // 60} * * *")
    return Rule(every_seconds=seconds, start=int(now))


def _clauses(words: str) -> Iterator[str]:
    """`weekdays at 7 and weekends at 9` has two, since each time belongs to its own days."""
    found = [match for match in _DAY_OR_TIME.finditer(words) if match.lastgroup]
    kinds = [match.lastgroup for match in found]
    if kinds.count("part") == kinds.count("time") == 1 and not re.search(_SEPARATOR, words):
        found = [match for match in found if not match["part"]]
    start = 0
    for before, match in pairwise(found):
        if bool(match["day"]) == bool(found[0]["day"]) != bool(before["day"]):
            separator = re.compile(_SEPARATOR).search(words, before.end(), match.start())
            if bool(found[-1]["day"]) == bool(found[0]["day"]):
                raise Unclear("it does not say which times belong to which days")
            yield words[start : (start := separator.start() if separator else match.start())]
    yield words[start:]


def _clause(phrase: Phrase) -> Rule:
    count = phrase.take(r"(\d\d?) times (?:a|per|every) (day|week|month)")
    has_part = re.search(rf"\b{PART}\b", phrase.rest)
    has_midnight = "midnight" in phrase.rest
    stepped = _take_steps(phrase)
    times = stepped or _take_times(phrase)
    days = take_days(phrase)
    repeats = phrase.take_all("every") and times
    phrase.finish()
    if not (days or stepped or has_part or count or repeats):
        raise Unclear("it does not say on which days")
    days = days or Days()
    if has_midnight and days.of_week and not stepped:  # as for a reminder, it ends the day
        times = [each or DAY_MINUTES for each in times]
    if count:
        times = times or ([9 * 60, 18 * 60] if count.groups() == ("2", "day") else [])
        given = {"day": times, "week": days.of_week, "month": days.of_month}[count[2]]
        if len(given) != int(count[1]):
            raise Unclear(f"{count[0]!r} needs each of them named")
    same_day = [each for each in times or [DEFAULT_MINUTES] if each < DAY_MINUTES]
    crons = list(_crons(same_day, days))
    if after_midnight := [each - DAY_MINUTES for each in times if each >= DAY_MINUTES]:
        crons += _crons(after_midnight, days.a_day_later())
    every = {unit: days.every if days.unit == unit else 1 for unit in ("day", "week", "month")}
    return Rule(";".join(crons), every["day"], every_weeks=every["week"], every_months=every["month"])


def _crons(times: list[int], days: Days) -> Iterator[str]:
    minutes_at: dict[str, list[str]] = {}
    for minute in sorted({each % 60 for each in times}):
        hours = sorted({each // 60 for each in times if each % 60 == minute})
        minutes_at.setdefault(",".join(map(str, hours)) if len(hours) < 24 else "*", []).append(str(minute))
    for hours_text, minutes in minutes_at.items():
        for fields in days.fields():
            yield f"{','.join(minutes)} {hours_text} {fields.replace('1,2,3,4,5', '1-5')}"


def _take_steps(phrase: Phrase) -> list[int]:
    """The times of day of `every 2 hours`, where it has days, a window or a minute as well."""
    if not (match := phrase.take(r"every (\d{1,4}(?:\.5)? ?(?:m|mins?|minutes?|h|hrs?|hours?))")):
        return []
    step = _minutes(length_of(match[1]).seconds)
    if window := phrase.take(_WINDOW):
        first, last = (take_clock(Phrase(text), bare=True) for text in window.groups())
        assert first and last
        start = first.by_day() % DAY_MINUTES
        if not (ends := [each for each in last.readings if each > start]):
            raise Unclear("its hours must end on the day that they start")
        return list(range(start, ends[0] + 1, step))
    past = phrase.take(r"at (?::|minute )([0-5]?\d)|(?:at )?([0-5]?\d)(?: minutes)? past(?: the hour)?")
    offset = int(past[1] or past[2]) if past else 30 if phrase.take("half past") else 0
    if DAY_MINUTES % step or offset >= step:
        raise Unclear("that interval needs its hours, as in `from 9am to 5pm`")
    return list(range(offset, DAY_MINUTES, step))


def _take_times(phrase: Phrase) -> list[int]:
    """In minutes. A part of the day belongs to the times that no `and` parts it from."""
    pieces = [Phrase(piece) for piece in re.split(_SEPARATOR, phrase.rest)]
    found: list[tuple[Clock | None, str]] = []
    follows_time = False
    for piece in pieces:
        part = match[0] if (match := piece.take(PART)) else ""
        clocks = list(iter(partial(take_clock, piece), None))
        is_hour = re.match(rf" *[\d.]+(?!\w| (?:of )?{MONTH})", piece.rest) and (part or follows_time)
        if not clocks and (is_hour or (part and re.search(r"\0 [\d.]+ *$", piece.rest))):
            clocks = list(filter(None, [take_clock(piece, bare=True)]))
        found += [(clock, part) for clock in clocks]
        if part and not clocks:
            found.append((None, part))
        follows_time = bool(clocks) or (follows_time and not piece.rest.strip())
    phrase.rest = ",".join(piece.rest for piece in pieces)
    times = list(_resolved(found))
    if len(set(times)) < len(times):
        raise Unclear("it gives one time twice, so say am or pm")
    return times


def _resolved(found: list[tuple[Clock | None, str]]) -> Iterator[int]:
    paired = [(clock, part) for clock, part in found if clock and part]
    for at, (clock, part) in enumerate(found):
        if not clock and paired == [found[-1]]:  # every morning and evening at 7
            clock = paired[0][0]
        if not clock:
            yield 60 * PART_HOURS[part]
        elif clock.second:
            raise Unclear("a routine's times are in whole minutes")
        elif part:
            yield clock.within(part)
        elif len(clock.readings) == 1:
            yield clock.readings[0] % DAY_MINUTES
        elif len(paired) == 1 and paired[0] in found[:at]:  # every evening at 7 and 9
            yield clock.within(paired[0][1])
        else:
            later = [
                other.within(its) if its else other.readings[0] for other, its in found[at + 1 :] if other
            ]
            if clock.readings[0] >= 60 and any(each > clock.readings[1] for each in later):  # at 8 and 10pm
                raise clock.needs_half()
            yield clock.by_day()
