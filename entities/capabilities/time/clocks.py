"""A time of day, and the zone that it is in."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from entities.capabilities.time.words import Phrase, Unclear

DAY_MINUTES = 1440
DEFAULT_MINUTES = 9 * 60
"""For a day that is given with no time."""
PART_HOURS = {"morning": 8, "afternoon": 14, "evening": 18, "night": 23}
PART = f"(?:{'|'.join(PART_HOURS)})"

_NEAR = (
    r"(?:(?P<by>half(?= past)|(?:a )?quarter|\d\d? min(?:ute)?s?|\d\d?(?= past)|2[05]|(?<=at )(?:5|10))"
    r" (?P<way>past|to|till) )?"
)
CLOCK = (
    rf"(?P<at>(?:at|by)(?: around| about)? |around )?{_NEAR}(?:(?:12(?::00)? )?(?P<word>noon|midnight)|"
    r"(?P<hour>\d\d?)(?:(?P<mark>[:.]?)(?P<minute>\d\d)(?::(?P<second>[0-5]\d))?)?"
    r"(?P<oclock> oclock)?(?: ?(?P<half>am|pm)|(?P<letter>[ap]))?)(?: sharp)?"
)
"""It matches any small number. `take_clock` asks for a sign that this is a time."""
_SIGN = r"(?<!in )(?=(?:at|by|around|half|a quarter|quarter) |noon|midnight|\d\d?:|[\d.]+ ?(?:[ap]m?|oclock|noon|midnight)\b|\d\d? (?:min\w* )?(?:past|to|till) )"  # noqa: E501
_PART_RANGES = {"morning": (0, 12), "afternoon": (12, 19), "evening": (15, 25), "night": (17, 30)}
"""In hours from the start of the day whose part it is."""
_REGIONS = {
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cst cdt central",
    "America/Denver": "mt mst mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific",
    "Europe/London": "bst uk",
    "Europe/Berlin": "cet cest",
    "Europe/Athens": "eet eest",
    "Asia/Kolkata": "ist india",
    "Asia/Tokyo": "jst japan",
    "Australia/Sydney": "aest aedt",
    "Pacific/Auckland": "nzst nzdt",
}
_ZONES = {word: name for name, words in _REGIONS.items() for word in words.split()}


@dataclass(frozen=True, slots=True)
class Clock:
    text: str
    readings: tuple[int, ...]
    """In minutes from the start of the day. There are two if it could be am or pm."""
    second: int = 0

    def within(self, part: str) -> int:
        """The small hours of a night are past `DAY_MINUTES`."""
        first, last = _PART_RANGES[part]
        for minutes in (*self.readings, *(each + DAY_MINUTES for each in self.readings)):
            if 60 * first <= minutes < 60 * last:
                return minutes
        raise Unclear(f"{self.text!r} is not in the {part}")

    def by_day(self, latest_pm_hour: int = 0) -> int:
        """With no other clue, 7 to 11 are in the morning, and 12 is noon."""
        if len(self.readings) == 1 or 7 * 60 <= self.readings[0] < 12 * 60:
            return self.readings[0]
        if self.readings[0] < 60 * (latest_pm_hour + 1):
            return self.readings[1]
        raise self.needs_half()

    def needs_half(self) -> Unclear:
        return Unclear(f"{self.text!r} could be am or pm, so say which")


def take_clock(phrase: Phrase, *, bare: bool = False) -> Clock | None:
    """With `bare`, a number alone is an hour."""
    match = phrase.take(CLOCK if bare else _SIGN + CLOCK)
    return _clock(match) if match else None


def _clock(match: re.Match[str]) -> Clock:
    text, half = match[0].removeprefix(match["at"] or ""), (match["half"] or match["letter"] or "")[:1]
    hour, minute = int(match["hour"] or 12), int(match["minute"] or 0)
    minutes = hour % 12 * 60 + minute
    if minute > 59 or hour * 60 + minute > DAY_MINUTES or (half and hour > 12) or (half == "p" and not hour):
        raise Unclear(f"{text!r} is not a time of day")
    readings: tuple[int, ...]
    if match["word"]:
        readings = (720 if match["word"] == "noon" else DAY_MINUTES,)
    elif half:
        readings = (minutes + 720 * (half == "p"),)
    elif hour > 12 or match["hour"][0] == "0" or match["second"] or (match["mark"] == "" and hour > 9):
        readings = (hour * 60 + minute,)
    else:
        readings = (minutes, minutes + 720)
    if by := match["by"]:
        shift = 30 if by == "half" else 15 if "quarter" in by else int(by.split()[0])
        readings = tuple(each + (shift if match["way"] == "past" else -shift) for each in readings)
        readings = tuple(sorted(each + DAY_MINUTES * (each < 0) for each in readings))
    return Clock(text, readings, int(match["second"] or 0))


def take_zone(phrase: Phrase, own: tzinfo, now: float) -> tuple[tzinfo | None, str]:
    """With its abbreviation, if that was one which holds for only a part of the year."""
    for words in re.findall(r"[a-z]+(?:/[a-z][\w+-]*)+", phrase.rest):
        if name := _places().get(words):
            phrase.take(re.escape(words))
            return ZoneInfo(name), ""
    if match := phrase.take(r"(?:utc|gmt|z)(?: ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?"):
        offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset) if offset else ZoneInfo("UTC"), ""
    if match := phrase.take(rf"({'|'.join(_ZONES)})(?: time)?"):
        if datetime.fromtimestamp(now, own).strftime("%Z").lower() == match[1]:  # China has a CST too
            return own, match[1].upper()
        return ZoneInfo(_ZONES[match[1]]), match[1].upper() * (len(match[1]) > 2 and match[1].endswith("t"))
    if phrase.take(r"(?:my|local) time"):
        return None, ""
    for words in re.findall(r"\b(?=([a-z]+(?: [a-z]+)?) time\b)", phrase.rest):
        if name := _places().get(words.replace(" ", "_")):
            phrase.take(f"{words} time")
            return ZoneInfo(name), ""
    return None, ""


@cache
def _places() -> dict[str, str]:
    names = sorted(name for name in available_timezones() if "/" in name)
    return {key.lower(): name for name in names for key in (name, name.rpartition("/")[2])}
