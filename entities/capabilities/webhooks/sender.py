"""The actor `surface/webhooks/outgoing`: it sends the outbox. An Entity's events keep their order until one fails."""

import asyncio
import json
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from entities.capabilities.web.client import WebClient
from entities.capabilities.webhooks.settings import Webhooks
from entities.capabilities.webhooks.signatures import sign, standard_key
from entities.gates.addresses import Guard
from entities.interface import (
    ConfigError,
    FencedWriter,
    Redactor,
    Row,
    Services,
    ToolError,
    Tx,
    actors,
    entity_actor,
    load_declaration,
    to_json,
)

log = logging.getLogger(__name__)

RETRY_SECONDS = (5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
"""The schedule that the specification suggests, which spans three days."""
SWEEP_SECONDS = 2.0
TIMEOUT_SECONDS = 20
MAX_AT_ONCE = 64
GONE = "Its address answered 410, so nothing is sent there. POST /api/webhooks/retry starts again."
_WHERE = "WHERE entity = ? AND webhook = ? AND seq = ?"


class Failure(NamedTuple):
    error: str
    wait: float = 0
    gone: str | None = None
    """The digest of an address that wants no more."""


class WebhookSender:
    def __init__(self, name: str, site: Services) -> None:
        self._writer = FencedWriter(site, name)
        self._site = self._writer.site
        self.redactor = Redactor()
        self._stirred = asyncio.Event()
        self._busy: set[tuple[str, str]] = set()
        self._clients: dict[tuple[str, ...], WebClient] = {}

    async def nudge(self) -> None:
        """Look at the outbox."""
        self._stirred.set()

    async def serve(self) -> None:
        await self._writer.open()
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._stirred.clear()
                    while (room := MAX_AT_ONCE - len(self._busy)) and (
                        lanes := await self._writer.read(partial(self._due, [*self._busy], room))
                    ):
                        for lane in lanes:
                            self._busy.add(lane)
                            tasks.create_task(self._drain(lane))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._stirred.wait(), SWEEP_SECONDS)
        except* actors.Stale:
            log.warning("%s is stale in epoch %d, and leaves", self._writer.actor, self._writer.epoch)

    def _due(self, busy: list[tuple[str, str]], most: int, tx: Tx) -> set[tuple[str, str]]:
        """Busy lanes are left out here, or the backlog of one would hide all the others."""
        sql = (
            "SELECT entity, webhook FROM deliveries WHERE due_at <= ?"
            f" AND entity || ' ' || webhook NOT IN (''{', ?' * len(busy)}) ORDER BY due_at LIMIT ?"
        )
        rows = tx.all(sql, self._site.clock(), *map(" ".join, busy), most)
        return {(row["entity"], row["webhook"]) for row in rows}

    async def _drain(self, lane: tuple[str, str]) -> None:
        """It gives up its place after a failure, so that an address that hangs holds up no other for long."""
        sql = "SELECT * FROM deliveries WHERE entity = ? AND webhook = ? AND due_at <= ? ORDER BY seq LIMIT 1"
        while row := await self._writer.read(lambda tx: tx.one(sql, *lane, self._site.clock())):
            try:
                failure = await self._send(row)
            except (ToolError, ConfigError) as error:
                failure = Failure(self.redactor(str(error)))
            await self._writer.write(lambda fenced: _note(fenced.tx, row, failure, fenced.now))  # noqa: B023
            if failure:
                log.warning("the webhook %s of %s failed: %s", row["webhook"], row["entity"], failure.error)
                break
        self._busy.remove(lane)
        self._stirred.set()

    async def _send(self, row: Row) -> Failure | None:
        id, secrets, store = row["entity"], self._site.secrets, self._site.store
        stored = "SELECT body FROM events WHERE actor = ? AND seq = ?", entity_actor(id), row["seq"]
        entity, text = await store.read(lambda tx: (load_declaration(tx, id), tx.value(*stored)))
        if not (entity and text and (hook := entity.section(Webhooks).outgoing.get(row["webhook"]))):
            return None  # the webhook or the event is gone
        self.redactor.add_named_in(hook.model_dump(), secrets)
        url, key, event = secrets.expand(hook.url), standard_key(secrets, hook.secret_env), json.loads(text)
        address = sha256(url.encode()).hexdigest()
        if await store.read(lambda tx: tx.one("SELECT 1 FROM gone_addresses WHERE digest = ?", address)):
            return Failure(GONE, gone=address)

        happened = datetime.fromtimestamp(event["at"], UTC).isoformat().replace("+00:00", "Z")
        payload = {"type": f"entity.{event['type']}", "timestamp": happened, "data": {"entity": id, **event}}
        body, now = to_json(payload).encode(), str(int(self._site.clock()))
        message = "msg_" + sha256(f"{id} {row['webhook']} {row['seq']} {happened}".encode()).hexdigest()[:32]
        headers = {
            "webhook-id": message,
            "webhook-timestamp": now,
            "webhook-signature": sign(key, message, now, body),
        }
        if (allowed := tuple(entity.network.allow)) not in self._clients:
            self._clients = {allowed: WebClient(Guard(allowed), self._site.environ, ("https", "http"))}
        response = await self._clients[allowed].request(
            *("POST", url),
            headers=headers | {"content-type": "application/json"},
            content=body,
            timeout_seconds=TIMEOUT_SECONDS,
            follow_redirects=False,
        )
        if response.status == 410:
            return Failure(GONE, gone=address)
        asked = response.headers.get("retry-after", "")
        wait = min(float(asked), RETRY_SECONDS[-1]) if asked.isdecimal() else 0
        return None if response.ok else Failure(f"Its address answered {response.status}.", wait)


def _note(tx: Tx, row: Row, failure: Failure | None, now: float) -> None:
    key, due_at = (row["entity"], row["webhook"], row["seq"]), None
    if failure is None:
        tx.run(f"DELETE FROM deliveries {_WHERE}", *key)
        return
    if failure.gone:
        tx.run("INSERT INTO gone_addresses VALUES (?) ON CONFLICT DO NOTHING", failure.gone)
    elif row["attempts"] < len(RETRY_SECONDS):
        due_at = now + max(RETRY_SECONDS[row["attempts"]] * random.uniform(1, 1.2), failure.wait)
    tx.run(
        f"UPDATE deliveries SET attempts = attempts + 1, due_at = ?, error = ? {_WHERE}",
        due_at,
        failure.error,
        *key,
    )
