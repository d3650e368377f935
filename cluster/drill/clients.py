"""The drill's clients. They use the bridge as any program would, and keep their own records."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import aiohttp

from cluster.drill.plan import Message

POLL_SECONDS = 10.0
RETRY_SECONDS = 0.2
MAX_POSTS = 64
MAX_POLLS = 400
"""With both ends of the model's connections, these stay within the usual limit of 1,024 open files."""
_ENDED = ("done", "failed", "cancelled")


@dataclass(slots=True)
class Record:
    message: Message
    accepted: float | None = None
    ended: float | None = None
    status: str = "never accepted"
    reply: str = ""
    error: str | None = None


class SeenEvent(NamedTuple):
    """As much of an event as the verdict needs."""

    seq: int
    epoch: int
    turn: str
    type: str


class Clients:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.records: list[Record] = []
        self._timeout, self._began = timeout, time.monotonic()
        self._posts, self._polls = asyncio.Semaphore(MAX_POSTS), asyncio.Semaphore(MAX_POLLS)
        self._http = aiohttp.ClientSession(
            url,
            headers={"Authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=2, sock_read=2 * POLL_SECONDS),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    def start_clock(self) -> None:
        self._began = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._began

    async def send(self, message: Message) -> Record:
        """A message is sent again until it is accepted and never after, which would hide a loss."""
        self.records.append(record := Record(message))
        path = f"/api/entities/{message.entity}/messages"
        body = {"id": message.id, "text": message.text, "person": message.person}
        try:
            async with asyncio.timeout(self._timeout):
                async with self._posts:
                    answer = await self.request("POST", path, json=body)
                if "status" in answer:
                    record.accepted = self.now()
                while "status" in answer and answer["status"] not in _ENDED:
                    record.status = answer["status"]
                    async with self._polls:
                        query = {"person": message.person, "wait": POLL_SECONDS}
                        answer = await self.request("GET", f"{path}/{message.id}", params=query)
        except TimeoutError:
            record.error = f"No reply came in {self._timeout:g} s."
        else:
            record.ended, record.status = self.now(), answer.get("status", "refused")
            record.reply, record.error = answer.get("reply", ""), answer.get("error") and str(answer["error"])
        return record

    async def transcript(self, entity: str) -> list[SeenEvent]:
        """The Entity's whole log, or as much of it as could be read."""
        lines: list[SeenEvent] = []
        async with self._posts:
            while True:
                query = {"after": lines[-1].seq if lines else 0, "limit": 5000}
                page = await self.request("GET", f"/api/entities/{entity}/events", params=query)
                if not (events := page.get("events")):
                    return lines
                lines += [SeenEvent(*(event[field] for field in SeenEvent._fields)) for event in events]

    async def request(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Try until the bridge gives an answer other than "later". The caller sets the time limit."""
        while True:
            try:
                async with self._http.request(method, path, **options) as response:
                    if response.status < 500 and response.status != 429:
                        return dict(await response.json())
            except (aiohttp.ClientError, TimeoutError):
                pass
            await asyncio.sleep(RETRY_SECONDS)
