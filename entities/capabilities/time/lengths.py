"""A length of time, such as `2 hours and a half`."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from entities.capabilities.time.days import add_months
from entities.capabilities.time.words import Unclear

_UNITS = {
    "s|secs?|seconds?": (0, 0, 1),
    "m|mins?|minutes?": (0, 0, 60),
    "h|hrs?|hours?": (0, 0, 3600),
    "d|days?": (0, 1, 0),
    "w|wks?|weeks?": (0, 7, 0),
    "fortnights?": (0, 14, 0),
    "mos?|months?": (1, 0, 0),
    "y|yrs?|years?": (12, 0, 0),
}
_UNIT = f"(?:{'|'.join(_UNITS)})(?![a-z])"
_TERM = rf"(?:\d{{1,9}}(?:\.\d{{1,3}})? ?|an? ){_UNIT}"
LENGTH = rf"{_TERM}(?:(?:,? and |, | )?{_TERM})*(?: and a half|(?:(?<=[hr])|(?<=hours)|(?<=hrs)) ?[0-5]?\d(?! ?[ap]m))?"
_FRACTIONS = (
    (r"\b(?:a )?half(?: an)?[ -]hour\b|\b1[/⁄]2 (?:an )?hour\b", "30 minutes"),
    (r"\b3 quarters of an hour\b", "45 minutes"),
    (r"\b(?:a )?quarter(?: of an)? hour\b", "15 minutes"),
    (r"\bhalf a (minute|day|year)\b", r"0.5 \1"),
    (r"\b(\d+) and a half\b", r"\1.5"),
    (r"\ba couple(?: of)?\b", "2"),
)


@dataclass(frozen=True, slots=True)
class Length:
    """Months and days keep the time of day, whatever clocks do meanwhile. Seconds are elapsed time."""

    months: int = 0
    days: int = 0
    seconds: int = 0

    def __neg__(self) -> "Length":
        return Length(-self.months, -self.days, -self.seconds)

    def on_calendar(self, wall: datetime) -> datetime:
        return datetime.combine(add_months(wall.date(), self.months) + timedelta(self.days), wall.time())


def without_fractions(text: str) -> str:
    for pattern, spelling in _FRACTIONS:
        text = re.sub(pattern, spelling, text)
    return text


def length_of(text: str) -> Length:
    """Of a text that `LENGTH` matches."""
    total, last = [0.0, 0.0, 0.0], (0, 0, 0)
    for count, unit in re.findall(rf"([\d.]+|\ban?\b) ?({_UNIT})?", text.replace("a half", "0.5 half")):
        if unit:
            last = next(size for pattern, size in _UNITS.items() if re.fullmatch(pattern, unit))
        elif count != "0.5":  # the 30 of `1h 30`
            if last != (0, 0, 3600):
                raise Unclear(f"{count!r} has no unit")
            last = (0, 0, 60)
        number = 1 if count[0] == "a" else float(count)
        total = [sum + number * size for sum, size in zip(total, last, strict=True)]
    months, days, seconds = total
    if months % 1:
        raise Unclear("a part of a month has no fixed length")
    return Length(int(months), int(days), round(seconds + days % 1 * 86_400))
