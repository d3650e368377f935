"""The shared hosts, and who is awake in each."""

from dataclasses import dataclass

from entities.api.routing import Call, route
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import load_settings


@dataclass(frozen=True, slots=True)
class SharedHost:
    name: str
    node_ip: str | None
    pid: int | None
    residents: int


@dataclass(frozen=True, slots=True)
class SharedHosts:
    hosts: list[SharedHost]
    max_residents: int
    alone: int
    """The Entities that are awake in actors of their own."""


@route("GET", "/api/hosts")
async def list_hosts(call: Call) -> SharedHosts:
    """Those that have residents."""

    def read(tx: Tx) -> SharedHosts:
        rows = tx.all(
            "SELECT host AS name, MAX(node_ip) AS node_ip, MAX(pid) AS pid, COUNT(*) AS residents FROM actors"
            " WHERE awake = 1 AND name LIKE ? GROUP BY host ORDER BY host",
            entity_actor("%"),
        )
        return SharedHosts(
            [SharedHost(**row) for row in rows if row["name"]],
            load_settings(tx).runtime.max_residents,
            sum(row["residents"] for row in rows if not row["name"]),
        )

    return await call.site.store.read(read)
