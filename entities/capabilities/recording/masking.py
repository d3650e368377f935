"""What a recording hides: secrets known by value, what stands under a telling name, and keys of well-known forms."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector

from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.recording.settings import Recorder
from entities.gates.redaction import MASK
from entities.interface import Declaration, Services, to_json

_NAMED_VALUE = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,128}+)(?:(?:\\?["'])?[ \t]{0,8}(?P<sign>[=:])[ \t]{0,8}|[ \t]{1,8}(?!-))"""
)
_QUOTED = r"""\\".*?\\"|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_WORD, _REST_OF_LINE = re.compile(rf"{_QUOTED}|\S+"), re.compile(rf"{_QUOTED}|\S[^\r\n]*")
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,50}-----|\Z)")
_LONGEST_KEY = 2000
_LEFT_OUT = ("Public IP (ipv4)", "Private Key", "Basic Auth Credentials")
"""The first is no secret, and the others are masked whole here."""
_URL_PASSWORD = re.compile(r"(://[^/@:\s]{0,256}:)[^/@\s]{1,256}@")
_MAX_DEPTH = 32


class Mask:
    def __init__(self, patterns: list[str], known: KnownSecrets) -> None:
        self._known = known
        self._is_telling = re.compile("|".join(map(re.escape, patterns)) or "(?!)", re.IGNORECASE).search

    @classmethod
    def of(cls, site: Services, entity: Declaration) -> "Mask":
        known = KnownSecrets()
        mask = cls(entity.section(Recorder).redact_patterns, known)
        known.add_named_in(entity.merged, site.secrets)
        for name, file in {"POPULACE_TOKEN": "token", "POPULACE_SECRET_KEY": "secret_key"}.items():
            known.add(site.environ.get(name) or site.home.read(file))
        for name, value in site.environ.items():
            if mask._is_telling(name):
                known.add(value)
        return mask

    def __call__(self, value: Any, depth: int = 0) -> Any:
        """The same JSON value, masked. Text that is JSON stays JSON."""
        if depth > _MAX_DEPTH:
            return MASK
        if isinstance(value, Mapping):
            return {
                self._known.masked_json(key): MASK if self._is_telling(key) else self(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self(item, depth + 1) for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                masked = self(parsed := json.loads(value), depth + 1)
                return value if masked == parsed else to_json(masked)
        text = self._named_values(_PRIVATE_KEY.sub(MASK, self._known.masked_json(value)))
        return re.sub(rf"\S{{12,{_LONGEST_KEY}}}", _without_keys, _URL_PASSWORD.sub(rf"\1{MASK}@", text))

    def _named_values(self, text: str) -> str:
        parts, done = [], 0
        for named in _NAMED_VALUE.finditer(text):
            is_option = named["name"].startswith("-")
            if (
                named.start() < done
                or not (named["sign"] or is_option)
                or not self._is_telling(named["name"])
            ):
                continue
            # After `name: ` or `name = ` a value may have spaces. On a command line or in a URL it has none.
            is_one_word = is_option or named[0].endswith("=")
            if value := (_WORD if is_one_word else _REST_OF_LINE).match(text, named.end()):
                parts += [text[done : named.end()], MASK]
                done = value.end()
        return "".join([*parts, text[done:]])


@cache
def _key_forms() -> list[re.Pattern[str]]:
    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    return [
        form
        for name, detector in detectors.items()
        if issubclass(detector, RegexBasedDetector) and name not in _LEFT_OUT
        for form in detector().denylist
    ]


def _without_keys(word: re.Match[str]) -> str:
    return MASK if any(form.search(word[0]) for form in _key_forms()) else word[0]
