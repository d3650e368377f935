"""Follows Entities for a surface: their stored events in order, with text as it is generated.

However many follow one Entity, the surface keeps one call open to its actor, and none keeps it awake.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Protocol

from entities.base.errors import StoreUnavailable
from entities.base.tasks import Tasks
from entities.services.live import Draft, LiveSnapshot
from entities.services.site import Services, Unreachable
from entities.store import log
from entities.store.log import Entry

POLL_SECONDS = 20.0
QUIET_SECONDS = 2.0
RETRY_SECONDS = 0.25
PAGE, PAGE_CHARS = 200, 128 * 1024


class Watched(Protocol):
    async def watch(self, epoch: int, after: int, version: int | None, timeout: float) -> LiveSnapshot: ...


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


Interest = tuple[str | None, str | None]
"""An owner and one of their turns. None stands for any."""


class _Feed:
    """A follower sleeps until there is news for it, so that many who wait on one Entity cost no more each."""

    def __init__(self, actor: str, seq: int, ends_only: bool) -> None:
        self.actor, self.ends_only = actor, ends_only
        self.snapshot = LiveSnapshot(0, -1, seq, [], [])
        self.stored = 0
        """The last seq that was seen in the store, in case the actor can't be heard."""
        self.followers = 0
        self._sleepers: defaultdict[Interest, set[asyncio.Future[tuple[int, bool]]]] = defaultdict(set)

    def show(self, snapshot: LiveSnapshot, turns: Iterable[Interest] | None = None) -> None:
        """`turns` are those with any news since the last snapshot. None wakes every follower."""
        before, self.snapshot = self.snapshot, snapshot
        concerned = self._sleepers.keys() if turns is None else _and_wider(turns)
        for interest in concerned & self._sleepers.keys():
            for sleeper in self._sleepers[interest]:
                _settle(sleeper, before.seq)

    async def sleep(self, interest: Interest) -> tuple[int, bool]:
        """Return a seq up to which there is nothing of interest, and whether there may be after it."""
        loop = asyncio.get_running_loop()
        sleeper: asyncio.Future[tuple[int, bool]] = loop.create_future()
        timer = loop.call_later(QUIET_SECONDS, lambda: _settle(sleeper, self.snapshot.seq, False))
        self._sleepers[interest].add(sleeper)
        try:
            return await sleeper
        finally:
            timer.cancel()
            self._sleepers[interest].remove(sleeper)
            if not self._sleepers[interest]:
                del self._sleepers[interest]


def _and_wider(turns: Iterable[Interest]) -> set[Interest]:
    return {interest for owner, turn in turns for interest in ((owner, turn), (owner, None), (None, None))}


def _settle(sleeper: "asyncio.Future[tuple[int, bool]]", seq: int, has_news: bool = True) -> None:
    if not sleeper.done():
        sleeper.set_result((seq, has_news))


def turn_of(frame: Frame) -> str:
    return str(json.loads(frame.body)["turn"]) if isinstance(frame, Entry) else frame.turn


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
        self._feeds: dict[tuple[str, bool], _Feed] = {}
        self._backstop: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    async def follow(
        self,
        actor: str,
        after: int,
        news_after: int,
        owner: str | None,
        conversation: str | None,
        turn: str | None = None,
        ends_only: bool = False,
    ) -> AsyncGenerator[Frame | None]:
        """Yield each event after `after` once, for ever, and None when it has been quiet for a while.

        Events up to `news_after` are the past, and come without deltas. With `turn`, other turns may be left out.
        With `ends_only`, nothing need come until a turn ends, which takes one call to the actor in place of many.
        """

        def wanted(frame: Entry | Draft) -> bool:
            return owner in (None, frame.owner) and conversation in (None, frame.conversation)

        feed, shown = self._join(actor, news_after, ends_only), _Shown()
        try:
            while True:
                snapshot = feed.snapshot
                while after < (until := max(snapshot.seq, feed.stored, news_after)):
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
                if feed.snapshot is snapshot:
                    passed, has_news = await feed.sleep((owner, turn))
                    after = max(after, passed)
                    if not has_news:
                        yield None
        finally:
            feed.followers -= 1

    async def close(self) -> None:
        await self._tasks.close()

    def _join(self, actor: str, seq: int, ends_only: bool) -> _Feed:
        if (feed := self._feeds.get((actor, ends_only))) is None:
            feed = self._feeds[actor, ends_only] = _Feed(actor, seq, ends_only)
            self._tasks.start(self._poll(actor, feed))
        if self._backstop is None or self._backstop.done():
            self._backstop = self._tasks.start(self._watch_the_store())
        feed.followers += 1
        return feed

    async def _poll(self, actor: str, feed: _Feed) -> None:
        fleet, pause = self._site.fleet, 0.0
        try:
            while feed.followers:
                last = feed.snapshot
                version = None if feed.ends_only else last.version
                try:
                    new = await fleet.peek(actor, Watched).watch(last.epoch, last.seq, version, POLL_SECONDS)
                    is_worth_it = feed.followers > 1 and new.epoch == last.epoch
                    feed.show(new, await self._turns_with_news(actor, last, new) if is_worth_it else None)
                    pause = 0
                    if feed.ends_only:
                        await asyncio.sleep(0)  # its last follower may be done
                except Unreachable:
                    try:
                        feed.show(
                            LiveSnapshot(
                                0, -1, await self._site.store.read_little(log.last_seq, actor), [], []
                            )
                        )
                        await asyncio.sleep(pause)  # the supervisor may not know yet that it has gone
                        pause = min(2 * pause or 0.005, RETRY_SECONDS)
                        await fleet.until_live(actor, POLL_SECONDS)
                    except (Unreachable, StoreUnavailable):
                        await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._feeds[actor, feed.ends_only]

    async def _turns_with_news(
        self, actor: str, last: LiveSnapshot, new: LiveSnapshot
    ) -> set[Interest] | None:
        turns: set[Interest] = {(draft.owner, draft.turn) for draft in {*last.drafts} ^ {*new.drafts}}
        entries, after = new.entries, last.seq
        while after < new.seq:
            if len(entries) < new.seq - after or entries[0].seq <= after:
                try:
                    entries = await read_page(self._site, actor, after, None, None)
                except StoreUnavailable:
                    return None
            turns.update((entry.owner, turn_of(entry)) for entry in entries)
            after = entries[-1].seq if entries else new.seq
        return turns

    async def _watch_the_store(self) -> None:
        """With one read for all feeds."""
        while self._feeds:
            await asyncio.sleep(QUIET_SECONDS)
            followed = [(feed, feed.snapshot) for feed in self._feeds.values() if feed.followers]
            with suppress(StoreUnavailable):
                actors = [feed.actor for feed, _ in followed]
                stored = await self._site.store.read(log.last_seqs, actors) if followed else {}
                for feed, before in followed:
                    seq = stored.get(feed.actor, 0)
                    if feed.snapshot is before and seq > max(before.seq, feed.stored):
                        feed.stored = seq
                        feed.show(before)
