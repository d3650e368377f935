"""Keeps known secrets out of results, events and logs."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from entities.base.secrets import PLACEHOLDER, RESERVED_PREFIXES, Secrets

MASK = "[redacted]"
MIN_SECRET_CHARS = 8
"""Shorter values, such as `true` or a port, would mask ordinary text."""

_PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "TELEGRAM_TOKEN",
    "DISCORD_TOKEN",
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "GITHUB_TOKEN",
    "FAL_API_KEY",
)


class Redactor:
    def __init__(self, wider: "Redactor | None" = None) -> None:
        """`wider` learns every secret that this one does."""
        self._wider = wider
        self._forms: set[str] = set()
        self._compiled: tuple[int, re.Pattern[str] | None] = 0, None

    def add(self, secret: str | None) -> None:
        """Mask this value from now on: as it is, and as JSON, a URL or Base64 would spell it."""
        if secret and len(secret) >= MIN_SECRET_CHARS and secret not in self._forms:
            encoded = b64encode(secret.encode(errors="replace")).decode().rstrip("=")
            self._forms |= {secret, json.dumps(secret)[1:-1], quote(secret, "", errors="replace"), encoded}
            if self._wider:
                self._wider.add(secret)

    def add_named_in(self, document: Any, secrets: Secrets) -> None:
        """Mask the value of each variable that a declaration names, and the providers' usual keys."""
        for name in {*_PROVIDER_KEYS, *variables_in(document)}:
            self.add(secrets.find(name))

    def __call__(self, text: str) -> str:
        count, pattern = self._compiled
        if count != len(self._forms):
            forms = sorted(self._forms, key=len, reverse=True)
            pattern = re.compile("|".join(map(re.escape, forms)))
            self._compiled = len(forms), pattern
        return pattern.sub(MASK, text) if pattern else text


def variables_in(document: Any) -> Iterator[str]:
    """The names in `${NAME}` and under `*_env` keys."""
    names: list[Any] = []
    if isinstance(document, str):
        names = [match["name"] for match in PLACEHOLDER.finditer(document)]
    elif isinstance(document, list):
        names = [name for item in document for name in variables_in(item)]
    elif isinstance(document, dict):
        for key, value in document.items():
            if key not in ("name", "personality", "values", "boundaries"):  # there, `${…}` is only text
                names += variables_in(value)
                if str(key).endswith("_env"):
                    names += value if isinstance(value, list) else [value]
    for name in names:
        usable = isinstance(name, str) and name.isascii() and name.isidentifier()
        if usable and not name.upper().startswith(RESERVED_PREFIXES):
            yield name
