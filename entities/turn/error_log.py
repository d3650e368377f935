"""`logs/entity.log`: what went wrong in an Entity's turns, a line each, for its Operators.

Turns that go well add nothing, so the prompt layer that shows this file seldom changes.
"""

import logging
from datetime import UTC, datetime
from pathlib import Path

from entities.base.events import CallRefused, Event, TurnEnded
from entities.store.inbox import Item
from entities.store.log import Entry

log = logging.getLogger(__name__)

FILE = "logs/entity.log"
MAX_BYTES = 1 << 20
"""Past this it becomes `entity.log.1`, in place of the last one."""
MAX_LINE_CHARS = 400


def stamp(at: float) -> str:
    """How a line begins. Stamps sort as their times do."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


class ErrorLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE

    def observe(self, item: Item, event: Event, _: Entry) -> None:
        """A line quotes nothing that a person wrote. Its event, which is already redacted, has the rest."""
        origin = item.origin
        seen = origin.role == "operator" and not origin.room and not item.background
        if isinstance(event, TurnEnded) and event.status == "failed":
            reason = "see the event" if event.withheld and not seen else event.error
            level, text = "ERROR", f"the turn failed: {reason}"
        elif isinstance(event, CallRefused) and not seen:
            tool = "a tool that it lacks" if event.gate == "grant" else event.tool
            level, text = "WARNING", f"the {event.gate} gate refused {tool}"
        else:
            return
        line = f"{stamp(event.at)} {level} event {event.seq}, for {origin.role}: {text}"
        try:
            self._append(" ".join(line[:MAX_LINE_CHARS].split()))
        except OSError as error:
            log.warning("%s can't be written: %s", self._path, error)

    def _append(self, line: str) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(line + "\n")
            full = file.tell() > MAX_BYTES
        if full:
            self._path.replace(self._path.with_suffix(".log.1"))
