"""What a recording hides: secrets that are known by value, and whatever stands under a telling name."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from entities.archive.secrets import Known
from entities.config.declaration import Declaration
from entities.events import to_json
from entities.gates.redaction import MASK
from entities.recording.settings import Recorder
from entities.site import Site

_NAMED_VALUE = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,128}+)(?:\\?["'])?[ \t]{0,8}[=:][ \t]{0,8}(?:(?:Bearer|Basic|Token) )?"""
)
_VALUE = re.compile(r"""\\".*?\\"|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|\S+""")
_URL_PASSWORD = re.compile(r"(://[^/@:\s]{0,256}:)[^/@\s]{1,256}@")
_MAX_DEPTH = 32


class Mask:
    def __init__(self, patterns: list[str], known: Known) -> None:
        self._known = known
        self._is_telling = re.compile("|".join(map(re.escape, patterns)) or "(?!)", re.IGNORECASE).search

    @classmethod
    def of(cls, site: Site, entity: Declaration) -> "Mask":
        known = Known()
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
        return _URL_PASSWORD.sub(rf"\1{MASK}@", self._named_values(self._known.masked_json(value)))

    def _named_values(self, text: str) -> str:
        parts, done = [], 0
        for named in _NAMED_VALUE.finditer(text):
            if (
                named.start() >= done
                and self._is_telling(named["name"])
                and (value := _VALUE.match(text, named.end()))
            ):
                parts += [text[done : named.end()], MASK]
                done = value.end()
        return "".join([*parts, text[done:]])
