"""Turns text in any language into search terms, without knowing which language it is."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex

STEM_CHARS = 5
"""Cutting words short stands in for a stemmer in every language that inflects by endings."""
MIN_STEM_CHARS = 3

_ORNAMENTS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}\p{Syriac}\u0640])\p{Mn}+"
    r"|[\u0640\u00ad\u200c-\u200f\ufe00-\ufe0f]"
)
_KATAKANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}
_VARIANTS = _KATAKANA | str.maketrans(
    dict(zip("øłđħıðٱىیکة", "oldhidاييكه", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
# Hangul has spaces, but its particles are joined to their words.
_UNSPACED = r"\p{Han}\p{Hiragana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_TOKEN = regex.compile(
    rf"(?V1)([[{_UNSPACED}]&&[\p{{L}}\p{{M}}\p{{Nl}}]]+)"
    rf"|([[\p{{L}}\p{{M}}\p{{N}}]--[[{_UNSPACED}]--\p{{Nd}}]]+(?:(?<=^\w|\W\w)(?:\+\+|#)(?!\w))?|\p{{So}})"
)
_LETTER = regex.compile(r".\p{M}*")
_WORD_ALONE = regex.compile(r"[\p{Han}\p{Hangul}]|.\p{M}")
_DIGIT = regex.compile(r"(?V1)[\p{Nd}--[0-9]]")
_ENDING = regex.compile(
    rf"(?<=.{{{MIN_STEM_CHARS}}})(?:ing|ed|[aeiouy]*s?|[аеиоуыэюяь]+|[αεηιουω]+σ?|\p{{M}}+"
    r"|ها|ات|ون|ين|ان|[هي]|ים|ות|[הי])$"
)
_DOUBLED = regex.compile(rf"(?<=.{{{MIN_STEM_CHARS - 1}}})(.)\1$")
_ARTICLE = regex.compile(r"(?:[وف]?[بك]?ال|و?لل|[ובלכמש]?ה)(?=...)|[وبلفובלכמש](?=...)")


def fold(text: str) -> str:
    """The same for every way to type a text: case, accents, vowel points, width, kana and digits."""
    if text.isascii():
        return text.lower()
    bare = _ORNAMENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    folded = unicodedata.normalize("NFC", bare).translate(_VARIANTS)
    return _DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), folded)


def terms(text: str) -> list[str]:
    """Each word with its stem, and each pair of letters where words are not set apart. In order, once each."""
    found: dict[str, None] = {}
    for run, word in dict.fromkeys(_TOKEN.findall(fold(text))):
        found.update(dict.fromkeys(_pairs(run) if run else _forms(word)))
    return list(found)


def _pairs(run: str) -> Iterator[str]:
    letters = _LETTER.findall(run)
    yield from (first + second for first, second in pairwise(letters))
    yield from (letter for letter in letters if len(letters) == 1 or _WORD_ALONE.match(letter))


def _forms(word: str) -> Iterator[str]:
    yield word
    if len(word) >= MIN_STEM_CHARS and not any(map(str.isdigit, word)):
        yield _stem(word)
        # Arabic and Hebrew join articles and prepositions to the word. These letters may also be its own.
        if article := _ARTICLE.match(word):
            yield _stem(word[article.end() :])


def _stem(word: str) -> str:
    return "~" + _DOUBLED.sub(r"\1", _ENDING.sub("", word[: STEM_CHARS * 3], count=1))[:STEM_CHARS]
