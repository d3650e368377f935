"""The home: the folder that every node of a fleet shares."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from entities.base.secrets import Secrets

MAKER_SECONDS = 10.0
"""A file that stays empty for this long was left by a maker that died."""


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "Home":
        return cls(Path(environ.get("POPULACE_HOME") or "~/.populace").expanduser().absolute())

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def folder(self, entity: str) -> Path:
        return self.root / "entities" / entity

    @property
    def deployed(self) -> Path:
        """Where `deploy` copies its folder."""
        return self.root / "deployed"

    def secrets(self, environ: Mapping[str, str], *folders: Path) -> Secrets:
        """The `.env` of each of the fleet's folders comes before the home's."""
        return Secrets(environ, [folder / ".env" for folder in (*folders, self.root)])

    def database_url(self, environ: Mapping[str, str]) -> str | None:
        """The home's own comes first, since the fleets on a cluster share each node's environment."""
        return self.read("database_url") or environ.get("POPULACE_DATABASE_URL") or None

    def read(self, name: str) -> str | None:
        try:
            return (self.root / name).read_text(encoding="utf-8").strip()
        except FileNotFoundError:
            return None

    def write(self, name: str, text: str) -> None:
        descriptor, staged = tempfile.mkstemp(dir=self.root, prefix=".staged-")  # mode 0600
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(descriptor)
        os.replace(staged, self.root / name)

    def keep(self, name: str, make: Callable[[], str]) -> str:
        """Return the file's text, making it first if need be. Of two racing makers, one wins for both."""
        give_up = time.monotonic() + MAKER_SECONDS
        while not (kept := self.read(name)):
            try:
                (self.root / name).touch(
                    0o600, exist_ok=False
                )  # not a hard link: network mounts may have none
            except FileExistsError:
                if time.monotonic() < give_up:
                    time.sleep(0.02)
                    continue
            self.write(name, make())
        return kept

    def token(self, environ: Mapping[str, str]) -> str:
        """The Operator's token."""
        return environ.get("POPULACE_TOKEN") or self.keep("token", secrets.token_urlsafe)

    def secret_key(self, environ: Mapping[str, str]) -> str:
        """The passphrase for secrets that are encrypted in the store."""
        return environ.get("POPULACE_SECRET_KEY") or self.keep("secret_key", secrets.token_urlsafe)
