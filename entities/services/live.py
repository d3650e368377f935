"""What an awake Entity is saying right now. None of it is stored.

Watchers ask for the present state, not for a feed of changes, so one that is slow or gone costs nothing.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from entities.base.events import Event, Replied, ToolsRequested, TurnEnded
from entities.store.inbox import Item
from entities.store.log import Entry

BATCH_SECONDS = 0.1
"""Each batch costs a call. The end of a turn is sent at once, so a quick turn needs only that one."""
FIRST_TEXT_SECONDS = 0.01
RECENT_EVENTS = 64
MAX_RECENT_CHARS = 32_000


class Draft(NamedTuple):
    owner: str
    conversation: str
    turn: str
    text: str
    status: str = ""


class LiveSnapshot(NamedTuple):
    epoch: int
    version: int
    seq: int
    entries: list[Entry]
    """Recent events up to `seq`. Any that are missing are in the store."""
    drafts: list[Draft]


class DraftSink:
    """The `TextSink` of one turn."""

    def __init__(self, live: "Live", item: Item) -> None:
        self._live, self.item = live, item
        self.parts: list[str] = []
        self.doing = ""
        self._text_at = 0.0

    def status(self, text: str) -> None:
        self.doing = text
        self._live.touch()

    def delta(self, text: str) -> None:
        """Text that comes after a pause is a batch already, and a timer would only wake the process again."""
        before, self._text_at = self._text_at, time.monotonic()
        within = 0 if self._text_at - before >= BATCH_SECONDS else BATCH_SECONDS
        self._live.touch(within if self.parts else FIRST_TEXT_SECONDS)
        self.parts.append(text)
        self.doing = ""

    def reset(self) -> None:
        self.parts.clear()
        self.doing = ""
        self._live.touch()


class Live:
    def __init__(self) -> None:
        self.seq = 0
        self.ended_seq = 0
        """No turn has ended after it, or stopped for its caller's tools."""
        self._version = 0
        self._sinks: dict[tuple[str, str], DraftSink] = {}
        self._recent: deque[Entry] = deque(maxlen=RECENT_EVENTS)
        self._next_batch = asyncio.Event()
        self._next_end = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def sink(self, item: Item) -> DraftSink:
        sink = self._sinks[item.origin.owner, item.id] = DraftSink(self, item)
        return sink

    def text_so_far(self, item: Item) -> str:
        sink = self._sinks.get((item.origin.owner, item.id))
        return "".join(sink.parts) if sink else ""

    def drop_sink(self, item: Item) -> None:
        self._sinks.pop((item.origin.owner, item.id), None)

    def publish(self, item: Item, event: Event, entry: Entry) -> None:
        self.seq = entry.seq
        if len(entry.body) <= MAX_RECENT_CHARS:
            self._recent.append(entry)
        if isinstance(event, Replied | TurnEnded) and (sink := self._sinks.get((event.owner, event.turn))):
            sink.reset()
        if isinstance(event, TurnEnded | ToolsRequested):
            self.flush_all()
        else:
            self.touch()

    def touch(self, within: float = BATCH_SECONDS) -> None:
        if self._timer and within < BATCH_SECONDS:
            within = min(within, self._timer.when() - asyncio.get_running_loop().time())
            self._timer.cancel()
            self._timer = None
        self._timer = self._timer or asyncio.get_running_loop().call_later(within, self.flush)

    def flush_all(self) -> None:
        """Also to those who watch only for the ends of turns."""
        self.ended_seq = self.seq
        self._next_end.set()
        self._next_end = asyncio.Event()
        self.flush()

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._version += 1
        self._next_batch.set()
        self._next_batch = asyncio.Event()

    async def snapshot(self, epoch: int, after: int, version: int | None, timeout: float) -> LiveSnapshot:
        """Return once there is a batch that the watcher, which last saw `version`, has not seen.

        With no `version`, only once a turn has ended after `after`.
        """
        if self.ended_seq <= after if version is None else version == self._version:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await (self._next_end if version is None else self._next_batch).wait()
        drafts = [
            Draft(owner, sink.item.origin.conversation, turn, "".join(sink.parts), sink.doing)
            for (owner, turn), sink in self._sinks.items()
            if sink.parts or sink.doing
        ]
        entries = [entry for entry in self._recent if entry.seq > after]
        return LiveSnapshot(epoch, self._version, self.seq, entries, drafts)
