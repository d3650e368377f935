from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import UserError
from entities.capabilities.time.phrases import parse_schedule

BERLIN, NEW_YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")
NOW = datetime(2026, 10, 23, 12, tzinfo=UTC).timestamp()


def runs(schedule, after, zone, count):
    moment = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp()
    rule, found = parse_schedule(schedule, moment, zone), []
    for _ in range(count):
        moment = rule.next_after(moment, zone)
        found.append(datetime.fromtimestamp(moment, zone).isoformat(timespec="minutes")[5:])
    return found


def test_a_weekday_routine_keeps_its_hour_when_clocks_change():
    assert runs("0 9 * * 1-5", "2026-10-23T09:00", BERLIN, 1) == ["10-26T09:00+01:00"]


def test_a_skipped_or_repeated_time_runs_once_that_day():
    spring = runs("30 2 * * *", "2027-03-13T00:00", NEW_YORK, 3)
    assert spring == ["03-13T02:30-05:00", "03-14T03:00-04:00", "03-15T02:30-04:00"]
    autumn = runs("30 1 * * *", "2026-10-31T12:00", NEW_YORK, 2)
    assert autumn == ["11-01T01:30-04:00", "11-02T01:30-05:00"]


def test_a_run_that_starts_late_in_the_repeated_hour_is_not_followed_by_another():
    second_pass = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=NEW_YORK).timestamp()
    following = parse_schedule("30 1 * * *", NOW, NEW_YORK).next_after(second_pass, NEW_YORK)
    assert datetime.fromtimestamp(following, NEW_YORK).day == 2


@pytest.mark.parametrize(
    ("text", "cron"),
    [
        ("every minute", "*/1 * * * *"),
        ("Every 15 minutes", "*/15 * * * *"),
        ("every half hour", "*/30 * * * *"),
        ("@hourly", "0 */1 * * *"),
        ("every 6h", "0 */6 * * *"),
        ("every morning", "0 8 * * *"),
        ("every night", "0 23 * * *"),
        ("every evening at 7", "0 19 * * *"),
        ("every night at 2", "0 2 * * *"),
        ("daily", "0 9 * * *"),
        ("every day at noon.", "0 12 * * *"),
        ("at 7:30 A.M. every day", "30 7 * * *"),
        ("every day at 9am and 5pm", "0 9,17 * * *"),
        ("twice a day", "0 9,18 * * *"),
        ("every weekday at 9am", "0 9 * * 1-5"),
        ("weekday mornings", "0 8 * * 1-5"),
        ("on weekends at 10", "0 10 * * 0,6"),
        ("every Monday and Thursday at 18:30", "30 18 * * 1,4"),
        ("every tues, fri 5pm", "0 17 * * 2,5"),
        ("weekly", "0 9 * * 1"),
        ("every week on friday", "0 9 * * 5"),
        ("first of every month", "0 9 1 * *"),
        ("last day of the month at 17:00", "0 17 L * *"),
        ("every month on the 15th", "0 9 15 * *"),
        (" 0  9 * * MON ", "0 9 * * mon"),
    ],
)
def test_english_becomes_cron(text, cron):
    assert parse_schedule(text, NOW, UTC).cron == cron


def test_intervals_that_cron_cannot_say_are_kept_exactly():
    start = "2026-10-29T23:10"
    assert runs("every 45 minutes", start, UTC, 2) == ["10-29T23:55+00:00", "10-30T00:40+00:00"]
    assert [run[:5] for run in runs("every other day", start, BERLIN, 3)] == ["10-30", "11-01", "11-03"]
    assert [run[:5] for run in runs("every other monday", start, BERLIN, 2)] == ["11-02", "11-16"]


@pytest.mark.parametrize(
    "text",
    [
        *("", "sometimes", "at 9am", "every", "every 0 minutes", "every 5 seconds", "every day at 25"),
        *("every day except sunday", "every day at 9:15 and 17:30", "every 9999 days", "every day at 13pm"),
        *("61 * * * *", "* * * * * *", "0 0 31 2 *", "every 2 hours on weekdays", "9" * 1000),
    ],
)
def test_what_is_not_understood_is_refused(text):
    with pytest.raises(UserError):
        parse_schedule(text, NOW, UTC)


WORDS = [
    "every",
    "other",
    "0",
    "7",
    "90",
    "minutes",
    "hours",
    "day",
    "week",
    "month",
    "monday",
    "at",
    "9am",
    "2:30",
    "night",
    "of",
    "last",
    "*",
    "*/5",
    "1-5",
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=5).map(lambda words: "every " + " ".join(words))
    | st.lists(st.sampled_from(["*", "*/7", "1", "2-3", "30", "L", "0/0"]), min_size=5, max_size=5).map(
        " ".join
    )
    | st.text(max_size=20),
    st.floats(NOW, NOW + 400 * 86_400),
)
def test_any_text_gives_a_rule_that_moves_forward_or_a_message(text, moment):
    with suppress(UserError):
        assert parse_schedule(text, NOW, NEW_YORK).next_after(moment, NEW_YORK) > moment
