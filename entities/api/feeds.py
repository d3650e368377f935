"""Follows Entities for a surface: their stored events in order, with text as it is generated.

However many follow one Entity, the surface keeps one call open to its actor, and none keeps it awake.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Protocol

from entities.base.errors import StoreUnavailable
from entities.runtime.supervisor import Supervisor
from entities.services.live import Draft, LiveSnapshot
from entities.services.site import SUPERVISOR, Services, Unreachable
from entities.store import log
from entities.store.log import Entry

POLL_SECONDS = 20.0
QUIET_SECONDS = 2.0
PAGE, PAGE_CHARS = 200, 128 * 1024


class Watched(Protocol):
    async def watch(self, epoch: int, after: int, version: int, timeout: float) -> LiveSnapshot: ...


@dataclass(frozen=True, slots=True)
class Delta:
    """More of the reply that the model is writing. The deltas before an `assistant` event add up to its text."""

    owner: str
    conversation: str
    turn: str
    text: str
    type: Literal["delta"] = "delta"


@dataclass(frozen=True, slots=True)
class Reset:
    """The deltas since this turn's last `assistant` event are void, because the model call starts over."""

    owner: str
    conversation: str
    turn: str
    type: Literal["reset"] = "reset"


@dataclass(frozen=True, slots=True)
class Status:
    """What the turn is doing while it has no text to show, such as reading a long prompt."""

    owner: str
    conversation: str
    turn: str
    text: str
    type: Literal["status"] = "status"


Frame = Entry | Delta | Reset | Status


async def read_page(
    site: Services, actor: str, after: int, owner: str | None, conversation: str | None
) -> list[Entry]:
    """Few enough to hold for a reader that is slow."""
    return await site.store.read(
        log.read, actor, after=after, limit=PAGE, owner=owner, conversation=conversation, max_chars=PAGE_CHARS
    )


class _Feed:
    def __init__(self) -> None:
        self.snapshot = LiveSnapshot(0, -1, 0, [], [])
        self.changed = asyncio.Event()
        self.followers = 0

    def show(self, snapshot: LiveSnapshot) -> None:
        self.snapshot = snapshot
        self.changed.set()
        self.changed = asyncio.Event()


class _Shown:
    """The unfinished text that one follower has been sent, for each turn."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str, str, str], str] = {}
        self._statuses: set[Status] = set()

    def before(self, entry: Entry, *, is_news: bool) -> Iterator[Frame]:
        if entry.type in ("assistant", "turn_ended") and (is_news or self._texts):
            event = json.loads(entry.body)
            key = (entry.owner, entry.conversation, event["turn"])
            if is_news or key in self._texts:
                yield from self._extend(key, event.get("text", ""))
                del self._texts[key]

    def drafts(self, drafts: list[Draft]) -> Iterator[Frame]:
        current = {
            (draft.owner, draft.conversation, draft.turn): draft.text for draft in drafts if draft.text
        }
        statuses = {Status(*draft[:3], draft.status) for draft in drafts if draft.status}
        news, self._statuses = statuses - self._statuses, statuses
        yield from news
        for key in self._texts.keys() - current.keys():
            del self._texts[key]
            yield Reset(*key)
        for key, text in current.items():
            yield from self._extend(key, text)

    def _extend(self, key: tuple[str, str, str], text: str) -> Iterator[Frame]:
        shown = self._texts.get(key, "")
        self._texts[key] = text
        if not text.startswith(shown):
            shown = ""
            yield Reset(*key)
        if len(text) > len(shown):
            yield Delta(*key, text[len(shown) :])


class Feeds:
    def __init__(self, site: Services) -> None:
        self._site = site
        self._feeds: dict[str, _Feed] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def follow(
        self, actor: str, after: int, news_after: int, owner: str | None, conversation: str | None
    ) -> AsyncGenerator[Frame | None]:
        """Yield each event after `after` once, for ever, and None when it has been quiet for a while.

        Events up to `news_after` are the past, and come without deltas.
        """

        def wanted(frame: Entry | Draft) -> bool:
            return owner in (None, frame.owner) and conversation in (None, frame.conversation)

        feed, shown, stored = self._join(actor), _Shown(), news_after
        try:
            while True:
                snapshot, changed = feed.snapshot, feed.changed
                while after < (until := max(snapshot.seq, stored)):
                    # The past comes from the store, where it may have been changed by forgetting.
                    entries = [entry for entry in snapshot.entries if entry.seq > max(after, news_after)]
                    if len(entries) < until - after:
                        entries = await read_page(self._site, actor, after, owner, conversation)
                        until = min(until, entries[-1].seq) if entries else until
                    for entry in entries:
                        if entry.seq <= until and wanted(entry):
                            for frame in shown.before(entry, is_news=entry.seq > news_after):
                                yield frame
                            yield entry
                    after = until
                if after == snapshot.seq:
                    for frame in shown.drafts([draft for draft in snapshot.drafts if wanted(draft)]):
                        yield frame
                try:
                    async with asyncio.timeout(QUIET_SECONDS):
                        await changed.wait()
                except TimeoutError:
                    with suppress(StoreUnavailable):
                        stored = await self._site.store.read(log.last_seq, actor)
                    yield None
        finally:
            feed.followers -= 1

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _join(self, actor: str) -> _Feed:
        if actor not in self._feeds:
            self._feeds[actor] = _Feed()
            task = asyncio.ensure_future(self._poll(actor, self._feeds[actor]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._feeds[actor].followers += 1
        return self._feeds[actor]

    async def _poll(self, actor: str, feed: _Feed) -> None:
        fleet = self._site.fleet
        try:
            while feed.followers:
                last = feed.snapshot
                try:
                    feed.show(
                        await fleet.peek(actor, Watched).watch(
                            last.epoch, last.seq, last.version, POLL_SECONDS
                        )
                    )
                except Unreachable:
                    try:
                        feed.show(
                            LiveSnapshot(0, -1, await self._site.store.read(log.last_seq, actor), [], [])
                        )
                        await asyncio.sleep(0.005)
                        await fleet.peek(SUPERVISOR, Supervisor).until_live(actor, POLL_SECONDS)
                    except (Unreachable, StoreUnavailable):
                        await asyncio.sleep(0.25)
        finally:
            del self._feeds[actor]
