"""Reads `${NAME}`, `${NAME:-default}` and `*_env` values where and when they are used."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from io import StringIO
from pathlib import Path

from entities.base.errors import ConfigError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
PLACEHOLDER = re.compile(rf"\$\{{(?P<name>{NAME.pattern})(?::-(?P<default>[^}}]*))?\}}")
RESERVED_PREFIXES = ("POPULACE_", "RAY_")


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        # The value is left out: what lands here is often the secret itself, pasted in place of its name.
        raise ConfigError("this must be the name of a variable, such as MY_KEY, and not its value")
    if name.upper().startswith(RESERVED_PREFIXES):
        raise ConfigError(
            f"{name} can't be used: names that start with POPULACE_ or RAY_ are the fleet's own"
        )


class Secrets:
    """Looks in `$POPULACE_SECRETS_DIR/NAME`, then the environment, then each `.env` file. Empty is unset."""

    def __init__(self, environ: Mapping[str, str], dotenv_files: Sequence[Path] = ()) -> None:
        self._environ = environ
        self._dotenv_files = dotenv_files

    def find(self, name: str) -> str | None:
        check_name(name)
        folder = self._environ.get("POPULACE_SECRETS_DIR")
        if folder and (file := Path(folder, name)).is_file() and (text := _read(file).strip()):
            return text
        if value := self._environ.get(name):
            return value
        for file in self._dotenv_files:
            if file.is_file() and (value := _parse_dotenv(_read(file)).get(name)):
                return value
        return None

    def require(self, name: str) -> str:
        if (value := self.find(name)) is None:
            raise ConfigError(
                f"{name} is not set. Export it, or put it in $POPULACE_SECRETS_DIR, or in the .env of the home. "
                "`populace up` also reads the .env beside the fleet's files."
            )
        return value

    def expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if match["default"] is None:
                return self.require(match["name"])
            return self.find(match["name"]) or match["default"]

        return PLACEHOLDER.sub(value, text)


@lru_cache(maxsize=8)
def _parse_dotenv(text: str) -> Mapping[str, str | None]:
    from dotenv import dotenv_values

    return dotenv_values(stream=StringIO(text), interpolate=False)


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8. Save it as UTF-8.") from None
