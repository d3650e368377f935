"""The fleet's metrics, as the supervisor publishes them through Ray. No label names an Entity."""

import math
from collections import defaultdict
from contextlib import suppress

from ray.util.metrics import Counter, Gauge, Histogram

from actors.telemetry.counter import Counts
from entities.base.errors import StoreUnavailable
from entities.services.site import Services
from entities.store import actors, inbox
from entities.store.database import Tx

GAUGES = {
    "awake": "Entities and coders that are awake.",
    "waiting_for_place": "Entities and coders that have work and are not awake.",
    "inbox_depth": "Messages that were accepted and have not been answered.",
    "inbox_age_seconds": "How long the oldest work that could run now has been due.",
    "approvals_pending": "Calls that wait for an Operator.",
}
COUNTERS = {
    "wakes": ("Activations that took up work.", ()),
    "resumed_turns": ("Turns taken up again after a crash.", ()),
    "turns": ("Turns that ended.", ("status",)),
    "model_calls": ("Model calls, each with its retries.", ("model", "outcome")),
    "tokens": ("Tokens, as the models reported them.", ("model", "type")),
    "tool_calls": ("Tool calls that have a result.", ("tool", "outcome")),
}
HISTOGRAMS = {
    "turn_seconds": "From a message's acceptance to the end of its turn.",
    "wake_seconds": "From the acceptance of a message that woke its Entity to the start of its turn.",
    "model_seconds": "One model call that succeeded, with its retries.",
}
BOUNDARIES_SECONDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900]
MAX_LABEL_VALUES = 200
"""Tools and models past this many are counted as `other`."""
MAX_LABEL_CHARS = 100


class Prometheus:
    def __init__(self, fleet: str) -> None:
        self._fleet = {"fleet": fleet}
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._gauges = {name: Gauge(f"populace_{name}", about, ("fleet",)) for name, about in GAUGES.items()}
        self._counters = {
            name: Counter(f"populace_{name}", about, ("fleet", *labels))
            for name, (about, labels) in COUNTERS.items()
        }
        self._histograms = {
            name: Histogram(f"populace_{name}", about, BOUNDARIES_SECONDS, ("fleet",))
            for name, about in HISTOGRAMS.items()
        }

    def add(self, tally: Counts) -> None:
        for (name, *values), count in tally.counts.items():
            labels = zip(COUNTERS[name][1], values, strict=True)
            self._counters[name].inc(count, self._fleet | {key: self._bounded(key, v) for key, v in labels})
        for name, seconds in tally.seconds:
            self._histograms[name].observe(seconds, self._fleet)

    async def survey(self, site: Services) -> None:
        with suppress(StoreUnavailable):
            for name, value in (await site.store.read(levels, site.clock())).items():
                self._gauges[name].set(value, self._fleet)

    def _bounded(self, label: str, value: str) -> str:
        known, value = self._values[label], value[:MAX_LABEL_CHARS].encode("ascii", "replace").decode()
        if len(known) < MAX_LABEL_VALUES:
            known.add(value)
        return value if value in known else "other"


def levels(tx: Tx, now: float) -> dict[str, float]:
    """Each query reads an index of open work or of the awake, so sleeping Entities add nothing to it."""
    ready = inbox.ready_actors(tx, now, 0)
    depth = "SELECT COUNT(*) FROM inbox WHERE due_at IS NOT NULL AND kind <> ?"
    pending = "SELECT COUNT(*) FROM approvals WHERE status = 'pending' AND expires_at > ?"
    return {
        "awake": actors.count_awake(tx),
        "waiting_for_place": inbox.count_asleep(tx, now, math.inf),
        "inbox_depth": tx.value(depth, inbox.TIMER),
        "inbox_age_seconds": now
        - min(filter(None, ready.values()), default=now),  # a cancellation is due at 0
        "approvals_pending": tx.value(pending, now),
    }
