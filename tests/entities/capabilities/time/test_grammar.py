"""Phrases are built from the times that they mean, with no code of the parser's."""

from calendar import monthrange
from datetime import UTC, datetime, time, timedelta
from functools import cache
from itertools import count, islice
from random import Random
from zoneinfo import ZoneInfo

import pytest

from entities.base.errors import UserError
from entities.base.times import spell
from entities.capabilities.time.moments import parse_moment
from entities.capabilities.time.phrases import parse_schedule

ZONES = [
    "America/New_York",
    "Europe/Berlin",
    "Australia/Lord_Howe",
    "America/Santiago",
    "Asia/Kolkata",
    "UTC",
]
NAMED = {"PT": "America/Los_Angeles", "ET": "America/New_York", "UTC": "UTC", "Tokyo time": "Asia/Tokyo"}
HOURS = ["twelve", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
WEEK = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
YEAR = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
DAY = 86_400


@cache
def changes(zone):
    def offset(day):
        return datetime.fromtimestamp(YEAR + day * DAY, zone).utcoffset()

    return [day for day in range(365) if offset(day) != offset(day + 1)]


def some_now(random, zone):
    """Half are in the days before clocks change."""
    near = changes(zone) and random.random() < 0.5
    day = random.choice(changes(zone)) - random.randrange(4) if near else random.randrange(365)
    return YEAR + day * DAY + 60 * random.randrange(1440)


def some_time(random):
    return time(random.randrange(24), random.choice([0, 0, 0, 15, 30, 45, random.randrange(60)]))


def twelve(at):
    return f"{at.hour % 12 or 12}" + f":{at:%M}" * bool(at.minute)


def clock(random, at):
    half = f"{at:%p}".lower()
    ways = [f"{twelve(at)}{half}", f"{twelve(at)} {at:%p}", f"{twelve(at)} {half[0]}.m."]
    ways += [f"{twelve(at).replace(':', '.')}{half}"]
    if at.hour not in (10, 11, 12):
        ways.append(f"{at:%H:%M}")
    if 1 <= at.hour < 22:
        part = "morning" if at.hour < 12 else "afternoon" if at.hour < 18 else "evening"
        hour = HOURS[at.hour % 12]
        spoken = {0: f"{hour} o'clock", 15: f"quarter past {hour}", 30: f"half past {hour}"}
        ways.append(f"{spoken.get(at.minute, twelve(at))} in the {part}")
    return random.choice(ways + ["noon"] * (at == time(12)))


def nth(number):
    return f"{number}{'th' if 4 <= number <= 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def day_words(random, day, today):
    ahead = (day - today).days
    ways = [f"{day:%B} {day.day}", f"{day.day} {day:%b %Y}", f"the {nth(day.day)} of {day:%B}", f"{day}"]
    ways += [f"{day:%A, %b} {nth(day.day)}", f"{day:%d.%m.%Y}", f"{day:%B} {day.day}, {day.year}"]
    near = {0: ["today"], 1: ["tomorrow"], 2: ["the day after tomorrow"]}.get(ahead, [])
    if 0 < ahead < 7:
        near += [f"{day:%A}", f"on {day:%a}", f"this {day:%A}", f"in {ahead} days"]
    if 7 < ahead < 14:
        near += [f"a week from {day:%A}"]
    if ahead > 0 and (day - today + timedelta(today.weekday())).days // 7 == 1:
        near += [f"next {day:%A}", f"{day:%A} next week"]
    if 0 < ahead < 28:
        near += [f"on the {nth(day.day)}"]
    return random.choice(near if near and random.random() < 0.7 else ways)


def a_moment(random, now, zone):
    """A phrase, and the moment or wall time that it means."""
    wall, kind = datetime.fromtimestamp(now, zone), random.randrange(10)
    if kind == 0:
        hours, minutes = random.randrange(1, 50), random.randrange(1, 60)
        form = random.choice(["in {}h {}", "{}h{}m", "in {} hours and {} minutes", "{} hrs {} mins from now"])
        return form.format(hours, minutes), now + 3600 * hours + 60 * minutes
    if kind == 1:
        days = random.randrange(2, 9)
        return random.choice([f"in {days} days", f"in {HOURS[days]} days"]), wall + timedelta(days)
    if kind == 2:
        later = datetime.fromtimestamp(now + 60 * random.randrange(1, 20_000), zone).replace(fold=0)
        return spell(later.timestamp(), zone), later
    if kind == 3 and 6 <= wall.hour < 18:
        at = time(random.choice([18, 19, 20, 21, 22, 23, 0, 1]), random.choice([0, 30]))
        night = datetime.combine(wall.date() + timedelta(at.hour < 2), at, zone)
        return random.choice([f"tonight at {twelve(at)}", f"{twelve(at)} tonight"]), night
    if kind == 4:
        later = wall + timedelta(minutes=random.randrange(1, 720))
        is_today = later.date() == wall.date()
        return f"at {twelve(later) if is_today else clock(random, later.time())}", later
    label = random.choice(list(NAMED)) if kind == 5 else ""
    there = ZoneInfo(NAMED[label]) if label else zone
    today, at = datetime.fromtimestamp(now, there).date(), some_time(random)
    day = today + timedelta(random.choice([0, 1, 1, 2, random.randrange(14), random.randrange(300)]))
    form = random.choice(["{0} at {1}", "{0} at {1}", "{0} {1}", "{0}, {1}", "at {1} {0}"])
    words, meant = day_words(random, day, today), datetime.combine(day, at, there)
    text = form.format(words, f"{clock(random, at)} {label}".strip())
    if kind == 6 and not words.startswith(("in ", "a week")):
        minutes = random.choice([5, 10, 30, 90])
        return f"{minutes} minutes before {text}", meant.timestamp() - 60 * minutes
    return text, meant


@pytest.mark.parametrize("name", ZONES)
def test_a_moment_is_the_one_that_was_meant_or_is_refused(name):
    random, zone, refused, asked = Random(name), ZoneInfo(name), [], 0
    while asked < 1000:
        now = some_now(random, zone)
        text, meant = a_moment(random, now, zone)
        if (meant := meant if isinstance(meant, float) else meant.timestamp()) <= now:
            continue
        asked += 1
        text = random.choice([text, text.lower(), text.upper(), f" {text}."])
        try:
            assert spell(parse_moment(text, now, zone), UTC) == spell(meant, UTC), (text, spell(now, zone))
        except UserError as error:
            refused.append(str(error))
    assert len(refused) < 0.05 * asked, refused


def some_days(random):
    """Words, and whether they hold for a day, given the day of the first run."""

    def is_nth(day, number):
        return day.day == min(number, monthrange(day.year, day.month)[1])

    one, two = sorted(random.sample(range(7), 2))
    date, other = sorted(random.sample(range(1, 32), 2))
    step, month, week = (
        random.randrange(2, 6),
        datetime(2027, random.randrange(1, 13), 1, tzinfo=UTC),
        random.randrange(4),
    )
    return random.choice(
        [
            (random.choice(["every day", "daily", "each day"]), lambda day, _: True),
            (random.choice(["weekdays", "every weekday", "mon-fri"]), lambda day, _: day.weekday() < 5),
            ("on weekends", lambda day, _: day.weekday() > 4),
            (f"on {WEEK[one]}s", lambda day, _: day.weekday() == one),
            (f"every {WEEK[one][:3]} and {WEEK[two]}", lambda day, _: day.weekday() in (one, two)),
            (f"{WEEK[one]} to {WEEK[two]}", lambda day, _: one <= day.weekday() <= two),
            (f"every day except {WEEK[two]}", lambda day, _: day.weekday() != two),
            (f"every {step} days", lambda day, first: (day - first).days % step == 0),
            (
                f"every other {WEEK[two]}",
                lambda day, first: day.weekday() == two and (day - first).days % 14 == 0,
            ),
            (f"every month on the {nth(other)}", lambda day, _: is_nth(day, other)),
            (f"on the {nth(date)} and {nth(other)}", lambda day, _: is_nth(day, date) or is_nth(day, other)),
            ("the last day of the month", lambda day, _: is_nth(day, 31)),
            (
                f"the {nth(week + 1)} {WEEK[one]} of every month",
                lambda day, _: (day.weekday(), (day.day - 1) // 7) == (one, week),
            ),
            (
                f"every {step} months on the {nth(other)}",
                lambda day, first: (
                    is_nth(day, other)
                    and (day.month - first.month + 12 * (day.year - first.year)) % step == 0
                ),
            ),
            (
                f"every year on {month:%B} {min(date, 28)}",
                lambda day, _: (day.month, day.day) == (month.month, min(date, 28)),
            ),
        ]
    )


def runs_of(holds, times, now, zone):
    """A skipped time runs as clocks resume."""
    first, last = None, now
    for day in (datetime.fromtimestamp(now, zone).date() + timedelta(ahead) for ahead in count()):
        for at in times if holds(day, first or day) else ():
            wall = datetime.combine(day, at, zone)
            while wall.timestamp() > wall.replace(fold=1).timestamp():
                wall += timedelta(minutes=1)
            if wall.timestamp() > last:
                first, last = first or day, wall.timestamp()
                yield last


@pytest.mark.parametrize("name", ZONES)
def test_a_schedule_runs_when_it_was_meant_to_or_is_refused(name):
    random, zone, refused = Random(name), ZoneInfo(name), []
    for _ in range(asked := 300):
        now, (days, holds) = some_now(random, zone), some_days(random)
        times = sorted({some_time(random) for _ in range(random.choice([1, 1, 2, 3]))})
        clocks = " and ".join(clock(random, at) for at in times)
        text = random.choice([f"{days} at {clocks}", f"at {clocks} {days}", f"{days}, {clocks}"])
        try:
            rule, moment = parse_schedule(text, now, zone), now
        except UserError as error:
            refused.append(str(error))
            continue
        for meant in islice(runs_of(holds, times, now, zone), 6):
            moment = rule.next_after(moment, zone)
            assert spell(moment, UTC) == spell(meant, UTC), (text, spell(now, zone), rule)
    assert len(refused) < 0.05 * asked, refused
