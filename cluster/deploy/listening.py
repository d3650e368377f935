"""Where a deployed fleet's bridges listen. The home keeps it, so a deployment that doesn't say moves nothing."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from entities.base.home import Home

_FILE = "listening.json"


@dataclass(frozen=True, slots=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 7700

    def __str__(self) -> str:
        return f"{self.host}, {f'port {self.port}' if self.port else 'any free port'}"

    @classmethod
    def last(cls, home: Home) -> Self | None:
        return cls(**json.loads(kept)) if (kept := home.read(_FILE)) else None

    @classmethod
    def wanted(cls, home: Home, host: str | None, port: int | None) -> Self:
        last = cls.last(home) or cls()
        return cls(last.host if host is None else host, last.port if port is None else port)

    def keep(self, home: Home) -> None:
        home.write(_FILE, json.dumps(asdict(self)))
