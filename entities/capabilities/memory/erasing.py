"""Takes a memory's words out of texts, and out of the JSON in which texts are stored."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import regex

from entities.capabilities.memory.words import fold, terms
from entities.interface import to_json

MARK = "[forgotten]"
_WORD = regex.compile(rf"{regex.escape(MARK)}|[\p{{L}}\p{{M}}\p{{N}}]+")
_SENTENCE = regex.compile(r"(?s).+?(?:[.!?](?=\s)|[。\n]|$)")
_CODE = regex.compile(r"(?!(?:19|20)\d\d$|\d+(?:st|nd|rd|th|am|pm)$)(?=.*\d)\w{4,}")
"""Such as a PIN or a password, which gives itself away with no words around it."""
_FILLER = terms(
    "the and are was were has have had for with that this not you your his her its our their they she who from "
    "but all can will user person memory saved"
)
_PROSE = {"text", "context", "summary", "reply", "error", "reason", "notes", "arguments", "description"}
_NESTED = {"calls", "results", "runs"}


class Eraser:
    def __init__(self, text: str, kept: Iterable[str]) -> None:
        """A word that a memory in `kept` has too is still known, and goes only where the whole text stands."""
        self._whole = regex.compile(
            r"(?<!\w)" + r"\s+".join(map(regex.escape, text.split())) + r"(?!\w)", regex.I
        )
        known = {*_FILLER, *(term for each in kept for term in terms(each))}
        words = [
            word
            for word in _WORD.findall(fold(text))
            if len(word) > 2 or not word.isalpha() or not word.isascii()
        ]
        self._terms = {term for word in words for term in terms(word)} - known
        self._codes = {term for term in self._terms if _CODE.fullmatch(term)}
        self._most = max(2, sum(not term.startswith("~") for term in self._terms) / 2)
        self._needles = [term.lstrip("~")[:3] if term[0] == "~" else term for term in self._terms]
        self._needles.append(max(_WORD.findall(fold(text)), key=len, default=""))
        self._found_in = cache(lambda word: (word != MARK and self._terms.intersection(terms(word))) or set())

    def text(self, text: str, *, told: bool = False) -> str:
        """Where the memory was `told`, each of its words goes. Elsewhere its codes do, and what restates most of it."""

        def sentence(match: regex.Match[str]) -> str:
            found = [self._found_in(word) for word in set(_WORD.findall(match[0]))]
            count = sum(max(1, sum(term[0] != "~" for term in each)) for each in found if each)
            wanted = self._terms if told or count >= self._most else self._codes
            return _WORD.sub(lambda word: MARK if wanted & self._found_in(word[0]) else word[0], match[0])

        return _SENTENCE.sub(sentence, self._whole.sub(MARK, text)) if self.may_hold(text) else text

    def may_hold(self, text: str) -> bool:
        folded = fold(text)
        return any(needle in folded for needle in self._needles)

    def value(self, value: Any, *, told: bool = False) -> Any:
        """Every text in a JSON value. Text that is JSON stays JSON."""
        if isinstance(value, dict):
            return {key: self.value(item, told=told) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, told=told) for item in value]
        if isinstance(value, int) and str(value) in self._codes:
            return MARK
        if not isinstance(value, str):
            return value
        if value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                erased = self.value(parsed := json.loads(value), told=told)
                return value if erased == parsed else to_json(erased)
        return self.text(value, told=told)

    def record(self, record: dict[str, Any], *, told: bool = False) -> dict[str, Any]:
        """The prose of an event or a row. Its ids and names stay."""
        erased = dict(record)
        for key in _PROSE & record.keys():
            erased[key] = self.value(record[key], told=told)
        for key in _NESTED & record.keys():
            erased[key] = [self.record(each, told=told) for each in record[key]]
        if (opaque := record.get("opaque")) and (erased != record or self.value(opaque, told=told) != opaque):
            erased[
                "opaque"
            ] = {}  # a provider's own copy of the reply, which is signed and so can't be changed
        return erased
