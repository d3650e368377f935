from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entities.base.errors import UserError
from entities.base.times import spell
from entities.capabilities.time.moments import parse_moment

BERLIN = ZoneInfo("Europe/Berlin")
FRIDAY = datetime(2026, 10, 23, 14, 5, tzinfo=BERLIN).timestamp()  # clocks go back on Sunday


def understood(text, now=FRIDAY, zone=BERLIN):
    return datetime.fromtimestamp(parse_moment(text, now, zone), zone).isoformat(timespec="minutes")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-10-26T09:00", "10-26T09:00+01:00"),
        (" 2026-10-26 09:00:00z ", "10-26T10:00+01:00"),
        ("2026-10-26T09:00-04:00", "10-26T14:00+01:00"),
        ("2026-10-26", "10-26T09:00+01:00"),
        ("in 10 minutes", "10-23T14:15+02:00"),
        ("In half an hour", "10-23T14:35+02:00"),
        ("1h30m", "10-23T15:35+02:00"),
        ("in 48 hours", "10-25T13:05+01:00"),
        ("in 2 days", "10-25T14:05+01:00"),
        ("in 2 days at 9am", "10-25T09:00+01:00"),
        ("tomorrow", "10-24T14:05+02:00"),
        ("tomorrow at 9", "10-24T09:00+02:00"),
        ("at 9 tomorrow", "10-24T09:00+02:00"),
        ("Tomorrow at 9 P.M.", "10-24T21:00+02:00"),
        ("tomorrow at 9:30pm", "10-24T21:30+02:00"),
        ("tomorrow evening at 7", "10-24T19:00+02:00"),
        ("tomorrow morning at 7.30", "10-24T07:30+02:00"),
        ("tonight at 9", "10-23T21:00+02:00"),
        ("15:00", "10-23T15:00+02:00"),
        ("13:00", "10-24T13:00+02:00"),
        ("midnight", "10-24T00:00+02:00"),
        ("friday at 6pm", "10-23T18:00+02:00"),
        ("friday at 9am", "10-30T09:00+01:00"),
        ("next friday at 6pm", "10-30T18:00+01:00"),
        ("next monday", "10-26T09:00+01:00"),
        ("3 november 10:00", "11-03T10:00+01:00"),
        ("tomorrow 9am UTC", "10-24T11:00+02:00"),
    ],
)
def test_a_moment_is_understood_in_the_entitys_zone(text, moment):
    assert understood(text) == f"2026-{moment}"


NEW_YORK = ZoneInfo("America/New_York")
WEDNESDAY = datetime(2027, 1, 13, 14, 20, tzinfo=NEW_YORK).timestamp()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("7:30 tonight", "01-13T19:30"),
        ("tonight at 12", "01-14T00:00"),
        ("tonight at midnight", "01-14T00:00"),
        ("friday night at 1am", "01-16T01:00"),
        ("10 minutes before 5pm", "01-13T16:50"),
        ("an hour after 2pm", "01-13T15:00"),
        ("in 1h 30", "01-13T15:50"),
        ("in two and a half hours", "01-13T16:50"),
        ("in 1½ hours", "01-13T15:50"),
        ("at 5", "01-13T17:00"),
        ("at ten to five", "01-13T16:50"),
        ("seven thirty pm", "01-13T19:30"),
        ("tomorrow at 3", "01-14T15:00"),
        ("July 5 at 3pm PT", "07-05T18:00"),
        ("tomorrow 3pm Berlin time", "01-14T09:00"),
        ("05.02.2027 10:00", "02-05T10:00"),
        ("Thursday 14 January 2027 at 10:00, UTC", "01-14T05:00"),
        ("14:20 UTC on Thursday, 14 January 2027", "01-14T09:20"),
        ("a week from friday at 3", "01-22T15:00"),
        ("friday next week", "01-22T09:00"),
        ("last friday of the month", "01-29T09:00"),
        ("the 1st of next month", "02-01T09:00"),
    ],
)
def test_each_word_counts(text, moment):
    assert understood(text, WEDNESDAY, NEW_YORK)[:16] == f"2027-{moment}"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Monday, January 19 at 9am", "19 January 2027 is a Tuesday, not a Monday"),
        ("Wednesday 13 January 2027 at 11:00, America/New_York", "in the past"),
        ("next friday", "could be 15 January 2027 or 22 January 2027"),
        ("tomorrow at 6", "am or pm"),
        ("10:30", "am or pm"),
        ("5pm or 6pm", "'or 6pm' has no clear meaning"),
        ("not tomorrow", "'not' has no"),
        ("in 3:30", "'3:30' has no"),
        ("tomorrow 2nd 3rd", "tomorrow is 14 January"),
        ("tomorrow morning at 9pm", "not in the morning"),
        ("july 5 3pm PST", "on PDT then"),
        ("march 14 at 2:30am", "skip 02:30"),
        ("2027-03-14T02:30", "skip 02:30"),
    ],
)
def test_a_refusal_says_what_is_unclear(text, reason):
    with pytest.raises(UserError, match=reason):
        understood(text, WEDNESDAY, NEW_YORK)


def test_after_midnight_tonight_is_still_this_night():
    assert understood("tonight at 2", WEDNESDAY + 10 * 3600, NEW_YORK) == "2027-01-14T02:00-05:00"


def test_today_is_the_local_day():
    tokyo = ZoneInfo("Asia/Tokyo")
    early = datetime(2026, 10, 24, 1, 0, tzinfo=tokyo).timestamp()
    assert understood("at 7am", early, tokyo) == "2026-10-24T07:00+09:00"
    assert understood("tomorrow at 7am", early, tokyo) == "2026-10-25T07:00+09:00"
    assert spell(early, tokyo) == "Saturday 24 October 2026 at 01:00, Asia/Tokyo"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        *(
            (text, "not one clear")
            for text in ("", "banana", "9", "3/4", "every day at 9", "2026-02-30T10:00")
        ),
        ("yesterday", "in the past: it is now Friday"),
        ("today at 9am", "in the past"),
        ("2020-01-01T00:00", "in the past"),
        ("in 50 years", "more than 10 years"),
        ("x" * 10_000, "at most 200"),
    ],
)
def test_anything_else_is_refused(text, problem):
    with pytest.raises(UserError, match=problem):
        understood(text)


WORDS = [
    "in",
    "at",
    "9",
    "99999999999",
    "0",
    "pm",
    "days",
    "years",
    "friday",
    "next",
    "12:61",
    "utc",
    "-",
    "\0",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join) | st.text(max_size=12))
def test_any_text_gives_a_later_moment_or_a_message(text):
    with suppress(UserError):
        assert parse_moment(text, FRIDAY, BERLIN) > FRIDAY


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("17h30", "17:30"),
        ("tomorrow at 8h", "tomorrow at 8am"),
        ("1h30", "in 90 minutes"),
        ("in 17h30", "in 1050 minutes"),
        ("first thing Monday", "monday morning"),
    ],
)
def test_two_spellings_give_one_moment(text, meant):
    assert parse_moment(text, 1_800_000_000, UTC) == parse_moment(meant, 1_800_000_000, UTC)
