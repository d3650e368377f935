"""The English that moments and schedules share. Each word is taken by some rule, or the phrase is refused.

Libraries for this skip the words that they don't know, and so give another time than was meant.
"""

import re
import unicodedata
from collections.abc import Callable

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAY, MONTH = f"(?:{'|'.join(WEEKDAYS)})", f"(?:{'|'.join(MONTHS)})"
ORDINAL = r"\d{1,2}th"
"""`plain` spells each one so: 1th, 2th."""

_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"  # noqa: E501
_NTH = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"  # noqa: E501
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: at for at, word in enumerate(_SMALL.split(), 1)} | {
    word: 10 * at for at, word in enumerate(_TENS.split(), 2)
}
_ORDINALS = {word: at for at, word in enumerate(_NTH.split(), 1)} | {"thirtieth": 30}
_ONES = "|".join([*_SMALL.split()[:9], *_NTH.split()[:9]])
_NUMBER = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{_ONES})|{'|'.join([*_NUMBERS, *_ORDINALS])})\b"
_FULL_NAMES = {
    **{name[:size]: name for name in (*WEEKDAYS, *MONTHS) for size in (3, 4, 5)},
    **{
        f"{name}s": name
        for name in (*WEEKDAYS, "weekday", "weekend", "morning", "afternoon", "evening", "night")
    },
    **dict.fromkeys(("tmrw", "tmr", "tomorow", "tommorow", "tommorrow"), "tomorrow"),
    "weds": "wednesday",
    "tonite": "tonight",
    "midday": "noon",
    "each": "every",
}
_SPELLINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"[‐‑–—−]", "-"),
    (r"(?<![a-z])([ap])\. ?m\b\.?", r"\1m"),
    (r"(?<=[a-z])\.|[.!?]+$|[()\"]", " "),
    (r"\bo['’ ]?clock\b", "oclock"),
    (r"['’]", ""),
    (r"@", " at "),
    (r"&", " and "),
    (
        r"(\bat +|^(?=(?:0\d|[6-9]|1\d|2[0-3])h\d\d$))(\d\d?)h(\d\d)?\b",
        lambda m: f"at {m[2]:0>2}:{m[3] or '00'}",
    ),
    (r"\bfirst thing( in the morning)?", "in the morning"),
    (r"\bmwf\b", "mon wed fri"),
    (r"(?<=\d)(st|nd|rd)\b", "th"),
    (r"(?<!the )(?<!twenty.)\bsecond\b(?! (of|day|week|month|and|mon|tue|wed|thu|fri|sat|sun))", "seconds"),
)
_FILLERS = {"on", "the", "at", "of", "in", "and"}


class Unclear(ValueError):
    """Why a phrase is refused, as the rest of a sentence."""

    def __str__(self) -> str:
        suffixes = {"1": "st", "2": "nd", "3": "rd"}
        return re.sub(r"(?<!1)([123])th\b", lambda match: match[1] + suffixes[match[1]], super().__str__())


class Phrase:
    def __init__(self, text: str) -> None:
        self.rest = text

    def take(self, pattern: str) -> re.Match[str] | None:
        """The first match in whole words. A mark stays in its place, so that its neighbours don't join."""
        match = re.search(rf"(?<![\w:./])(?:{pattern})(?![\w:]|[./]\d)", self.rest)
        if match:
            self.rest = f"{self.rest[: match.start()]}\0{self.rest[match.end() :]}"
        return match

    def take_all(self, pattern: str) -> list[re.Match[str]]:
        return list(iter(lambda: self.take(pattern), None))

    def finish(self) -> None:
        if unused := [word for word in re.findall(r"[^\0\s,;]+", self.rest) if word not in _FILLERS]:
            raise Unclear(f"{' '.join(unused)!r} has no clear meaning in it")


def plain(text: str) -> str:
    """In lower case, with numbers as digits and names in full."""
    text = re.sub(r"(?<=\d)(?: ?½| 1/2\b)", ".5", text)
    text = " ".join(unicodedata.normalize("NFKC", text).lower().replace("\0", "?").split())
    for pattern, spelling in _SPELLINGS:
        text = re.sub(pattern, spelling, text)
    text = re.sub(r"\b[a-z]+\b", lambda word: _FULL_NAMES.get(word[0], word[0]), text)
    text = re.sub(rf"\b({_NUMBER})(?:[ -](oh )?({_NUMBER}))?", _digits, text)
    return " ".join(text.split())


def _digits(match: re.Match[str]) -> str:
    first, second = _number(match[1]), _number(match[3]) if match[3] else ""
    if first.isdigit() and second.isdigit() and (match[2] or int(second) >= 10):  # seven thirty
        return f"{first}:{second:0>2}"
    return f"{first} {match[2] or ''}{second}".rstrip()


def _number(text: str) -> str:
    words = re.split("[ -]", text)
    return str(sum(_NUMBERS.get(word) or _ORDINALS[word] for word in words)) + "th" * (words[-1] in _ORDINALS)
