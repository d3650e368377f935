"""A run of ambient mode, as it is stored. While it runs, exactly one item in the inbox carries it on."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from entities.interface import Origin, Tx, entity_actor, inbox, to_json

FAMILY = "ambient"
CONVERSATION = "ambient:local"
MAX_RUNS = 8
"""Under way at once for one Entity, past which only an Operator starts another."""


@dataclass(slots=True)
class Execution:
    """The work on one project, which is one iteration of the run."""

    project: int
    iterations: int = 0
    task: int | None = None
    pulsed_at: int = 0
    """How many of its tasks were done when progress was last reported."""


@dataclass(slots=True)
class Run:
    origin: Origin
    """Who started it, and where it reports."""
    autonomous: bool = False
    automatic: bool = False
    focus: str = ""
    iterations: int = 0
    next_item: str | None = None
    """The id of its timer or turn. None once it has ended."""
    signalled: bool = False
    failures: int = 0
    """Turns in a row that failed before the model answered."""
    execution: Execution | None = None
    blocked: list[int] = field(default_factory=list)
    """Projects whose receipt said so."""
    over_budget: bool = False
    results: list[str] = field(default_factory=list)
    """What its latest iterations said, until someone asks."""
    last_execution: dict[str, Any] | None = None
    ended: str | None = None
    ended_at: float = 0


@dataclass(frozen=True, slots=True)
class Runs:
    """Whoever writes through this holds the lock on the Entity's actor."""

    tx: Tx
    entity: str
    now: float

    @property
    def actor(self) -> str:
        return entity_actor(self.entity)

    def of(self, owner: str) -> Run | None:
        return next(iter(self._select("owner = ?", owner)), None)

    def running(self) -> list[Run]:
        return self._select("running = 1")

    def heard_at(self, owner: str) -> float:
        sql = "SELECT heard_at FROM ambient_runs WHERE entity = ? AND owner = ?"
        return float(self.tx.value(sql, self.entity, owner))

    def hear(self) -> None:
        self.tx.run(
            "UPDATE ambient_runs SET heard_at = ? WHERE entity = ? AND running = 1", self.now, self.entity
        )

    def has_room_for(self, origin: Origin) -> bool:
        return origin.role == "operator" or len(self.running()) < MAX_RUNS

    def start(self, run: Run, after_seconds: float) -> None:
        self.wait(run, after_seconds)
        sql = "UPDATE ambient_runs SET heard_at = ? WHERE entity = ? AND owner = ?"
        self.tx.run(sql, self.now, self.entity, run.origin.owner)

    def wait(self, run: Run, seconds: float) -> None:
        self._carry_on(run, inbox.TIMER, {}, _unheard(run.origin, CONVERSATION), self.now + seconds)

    def take_turn(self, run: Run, origin: Origin, conversation: str, text: str) -> None:
        self._carry_on(run, inbox.MESSAGE, {"text": text}, _unheard(origin, conversation), self.now)

    def tell(self, origin: Origin, text: str) -> None:
        id = f"ambient-{secrets.token_hex(8)}"
        inbox.enqueue(self.tx, self.actor, id, inbox.NOTICE, {"text": text}, origin, now=self.now)

    def end(self, run: Run, reason: str, *, cancel: bool = True) -> None:
        if (
            run.next_item
            and not inbox.drop_timer(self.tx, self.actor, run.origin.owner, run.next_item)
            and cancel
        ):
            inbox.cancel(self.tx, self.actor, run.origin.owner, run.next_item)
        run.next_item, run.execution, run.ended, run.ended_at = None, None, reason, self.now
        self.save(run)

    def save(self, run: Run) -> None:
        self.tx.run(
            "INSERT INTO ambient_runs (entity, owner, running, heard_at, body) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (entity, owner) DO UPDATE SET running = excluded.running, body = excluded.body",
            *(self.entity, run.origin.owner, int(run.next_item is not None), self.now, to_json(asdict(run))),
        )

    def _carry_on(self, run: Run, kind: str, body: Mapping[str, Any], origin: Origin, due_at: float) -> None:
        run.next_item, body = f"ambient-{secrets.token_hex(8)}", {"family": FAMILY, **body}
        inbox.enqueue(
            self.tx,
            self.actor,
            run.next_item,
            kind,
            body,
            origin,
            now=self.now,
            background=True,
            due_at=due_at,
        )
        self.save(run)

    def _select(self, clause: str, *parameters: Any) -> list[Run]:
        sql = f"SELECT body FROM ambient_runs WHERE entity = ? AND {clause}"
        runs = []
        for body in map(json.loads, self.tx.column(sql, self.entity, *parameters)):
            execution = body["execution"] and Execution(**body["execution"])
            runs.append(Run(**body | {"origin": Origin(**body["origin"]), "execution": execution}))
        return runs


def _unheard(origin: Origin, conversation: str) -> Origin:
    """The same person and rights, in a conversation whose replies no surface delivers."""
    return replace(origin, conversation=conversation, name=None, surface=None, address=None)
