"""What an actor is told at birth. It holds no secret, since Ray stores and shows an actor's arguments."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from entities.base.home import Home
from entities.base.manifests import registry
from entities.base.secrets import Secrets
from entities.services.site import Fleet, Services
from entities.store.connecting import connect
from entities.store.database import Database


@dataclass(frozen=True, slots=True)
class Launch:
    home: Home
    namespace: str
    folders: tuple[Path, ...] = ()
    """Under `up`, the fleet's folders, whose `.env` is read before the home's."""
    user_home: str | None = None
    """The real HOME, where Ray was started with a private one."""
    spare_workers: bool = False
    """Whether the supervisor asks for them. A fleet that has a keeper leaves that to it."""
    release: str = ""
    """What `deploy` found on every node. A node with another gets no actors. Empty under `up`."""
    migrations: frozenset[str] = frozenset()
    """Those of that release."""
    checked: frozenset[str] = frozenset()
    """The ids of the nodes that `deploy` checked."""
    plugins: tuple[tuple[str, str], ...] = field(default_factory=lambda: tuple(registry().plugins.items()))
    """The name and package of each capability that is not built in. The fleet keeps those that it started with."""
    problems: tuple[tuple[str, str], ...] = field(default_factory=lambda: tuple(registry().problems.items()))

    def secrets(self) -> Secrets:
        return self.home.secrets(os.environ, *self.folders)

    def store(self) -> Database:
        return connect(self.home.root, self.home.database_url(os.environ))

    def site(self, store: Database, fleet: Fleet, node_ip: str) -> Services:
        return Services(self.home, store, self.secrets(), fleet, os.environ, node_ip=node_ip)
