from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from entities.base.errors import UserError
from entities.capabilities.time.phrases import parse_schedule
from entities.capabilities.time.rules import Rule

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
        ("hourly", "0 */1 * * *"),
        ("@daily", "0 0 * * *"),
        ("every morning at 7 and evening at 7", "0 7,19 * * *"),
        ("every morning and evening at 7", "0 7,19 * * *"),
        ("every evening at 7 and 9", "0 19,21 * * *"),
        ("mon-fri 9am", "0 9 * * 1-5"),
        ("MWF 7am", "0 7 * * 1,3,5"),
        ("every friday at midnight", "0 0 * * 6"),
        ("every day at midnight", "0 0 * * *"),
        ("every mon/wed/fri at 7:30", "30 7 * * 1,3,5"),
        ("on the 1st and 15th", "0 9 1,15 * *"),
        ("every year on march 3", "0 9 3 3 *"),
        ("every month on the 31st", "0 9 L * *"),
        ("every day at 9:15 and 17:30", "15 9 * * *;30 17 * * *"),
        ("weekdays at 7am and weekends at 9:30", "0 7 * * 1-5;30 9 * * 0,6"),
        ("9am on mon and tue and 10am on wed", "0 9 * * 1,2;0 10 * * 3"),
        ("monday morning and friday evening", "0 8 * * 1;0 18 * * 5"),
        ("every weekday at 9 except friday", "0 9 * * 1,2,3,4"),
        ("every 4 hours between 9 and 5 on weekdays", "0 9,13,17 * * 1-5"),
        ("every hour at :15", "15 * * * *"),
        ("last friday of the month at 4pm", "0 16 * * 5L"),
        ("last working day of the month", "0 9 LW * *"),
        ("end of every quarter", "0 9 L 3,6,9,12 *"),
        ("every friday night at 1", "0 1 * * 6"),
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
    ("text", "days"),
    [
        ("every 3 months", ["02-01", "05-01", "08-01"]),
        ("every month on the 31st", ["01-31", "02-28", "03-31"]),
        ("every month on the 30th", ["01-30", "02-28", "03-30"]),
        ("every other week on monday and thursday", ["01-14", "01-25", "01-28"]),
    ],
)
def test_months_and_weeks_are_counted_on_the_calendar(text, days):
    assert [run[:5] for run in runs(text, "2027-01-13T14:20", NEW_YORK, 3)] == days


def test_a_schedule_may_name_its_zone():
    assert runs("every day at 9am PT", "2027-03-13T00:00", BERLIN, 2) == [
        "03-13T18:00+01:00",
        "03-14T17:00+01:00",
    ]


def test_a_rule_that_an_earlier_release_stored_runs_as_it_did():
    start = datetime(2026, 11, 2, 9, tzinfo=BERLIN).timestamp()
    rule = TypeAdapter(Rule).validate_python(
        {"cron": "0 9 * * 1", "every_days": 14, "every_seconds": 0, "start": start}
    )
    assert rule.next_after(start, BERLIN) == start + 14 * 86_400


@pytest.mark.parametrize(
    "text",
    [
        *("", "sometimes", "at 9am", "every", "every 0 minutes", "every 5 seconds", "every day at 25"),
        *("every day at 5", "every day at 8 and 10pm", "every 9999 days", "every day at 13pm"),
        *("61 * * * *", "* * * * * *", "0 0 31 2 *", "every 7 hours on weekdays", "9" * 1000),
        *("every monday in march", "every second tuesday", "biweekly", "every day until friday", "march 3"),
        *("monday at 9 and friday", "twice a week", "every march 3 and june 5", "every year on april 31"),
        *("every week except monday", "every second", "daily at 9am and 1.5", "0 9 * * 1;2"),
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
