"""One person's ledger: projects, the tasks under them, and tasks that stand alone."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from entities.base.origin import Role
from entities.interface import Origin, ToolError, Tx, to_json

Status = Literal["open", "in_progress", "paused", "done", "dropped"]
Priority = Literal["critical", "high", "medium", "low"]

WORKABLE = ("open", "in_progress")
UNFINISHED = (*WORKABLE, "paused")
MAX_UNFINISHED = 200
MAX_TASKS_IN_A_PROJECT = 200

_PRIORITIES = get_args(Priority)
_ROLES: tuple[Role, ...] = ("guest", "player", "member", "operator")


@dataclass(slots=True)
class Entry:
    title: str
    origin: Origin
    """Who made it, and where a project's receipt goes."""
    role: Role
    """The least of the roles of those who wrote any of it."""
    since_seq: int
    """Only a tool result after this event can show it done."""
    number: int = 0
    parent: int | None = None
    is_project: bool = False
    status: Status = "open"
    priority: Priority = "medium"
    depends_on: list[int] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """What only the model reads, such as a summary or acceptance criteria."""
    attempts: int = 0
    evidence: str = ""
    """Quoted from the event log, and never written by the model."""
    evidence_seq: int | None = None

    @property
    def id(self) -> str:
        return f"T{self.number}"

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


def least(*roles: Role) -> Role:
    return min(roles, key=_ROLES.index)


def by_urgency(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (_PRIORITIES.index(entry.priority), entry.number))


@dataclass(frozen=True, slots=True)
class Ledger:
    """No query reaches past `owner`, and numbers are the owner's own, so nothing of one ledger shows in another."""

    tx: Tx
    entity: str
    owner: str

    def get(self, id: str | int) -> Entry:
        match = re.fullmatch(r"[Tt]?([0-9]{1,9})", str(id).strip())
        if found := match and self._select("number = ?", int(match[1])):
            return found[0]
        raise ToolError(f"There is no task or project {str(id)[:40]!r}. manage_tasks lists them.")

    def tasks_of(self, project: Entry) -> list[Entry]:
        return self._select("parent = ? ORDER BY number", project.number)

    def unfinished(self) -> list[Entry]:
        return self._select(f"status IN {UNFINISHED} ORDER BY number")

    def newest(
        self, limit: int, *, status: str | None, projects: bool = False, parent: int | None = None
    ) -> list[Entry]:
        """The unfinished come first."""
        wanted = {"status = ?": status, "is_project = ?": 1 if projects else None, "parent = ?": parent}
        given = {clause: value for clause, value in wanted.items() if value is not None}
        order = f"ORDER BY status IN {UNFINISHED} DESC, number DESC LIMIT ?"
        return self._select(f"{' AND '.join(given) or '1 = 1'} {order}", *given.values(), limit)

    def waiting_for(self, task: Entry) -> list[Entry]:
        """Its dependencies that are not done."""
        return [other for other in map(self.get, task.depends_on) if other.status != "done"]

    def used_evidence(self, after_seq: int) -> set[int]:
        sql = "SELECT evidence_seq FROM ledger WHERE entity = ? AND owner = ? AND evidence_seq > ?"
        return set(self.tx.column(sql, self.entity, self.owner, after_seq))

    def has_work_newer_than(self, at: float) -> bool:
        sql = (
            f"SELECT 1 FROM ledger WHERE entity = ? AND owner = ? AND status IN {WORKABLE} AND updated_at > ?"
        )
        return bool(self.tx.value(f"{sql} LIMIT 1", self.entity, self.owner, at))

    def add(self, entry: Entry, now: float) -> None:
        self.check_room()
        sql = "SELECT MAX(number) FROM ledger WHERE entity = ? AND owner = ?"
        entry.number = (self.tx.value(sql, self.entity, self.owner) or 0) + 1
        self.save(entry, now)

    def check_room(self) -> None:
        sql = f"SELECT COUNT(*) FROM ledger WHERE entity = ? AND owner = ? AND status IN {UNFINISHED}"
        if self.tx.value(sql, self.entity, self.owner) >= MAX_UNFINISHED:
            raise ToolError(f"There are {MAX_UNFINISHED} unfinished entries. Complete or drop some first.")

    def save(self, entry: Entry, now: float) -> None:
        columns = ("parent", "is_project", "status", "evidence_seq", "updated_at", "body")
        self.tx.run(
            f"INSERT INTO ledger (entity, owner, number, {', '.join(columns)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (entity, owner, number) DO UPDATE SET "
            + ", ".join(f"{column} = excluded.{column}" for column in columns),
            *(self.entity, self.owner, entry.number, entry.parent, int(entry.is_project), entry.status),
            *(entry.evidence_seq, now, to_json(asdict(entry))),
        )

    def check_for_circles(self, changed: Entry) -> None:
        """A project waits for its tasks, as a task does for its dependencies."""
        entries = {entry.number: entry for entry in self.unfinished()} | {changed.number: changed}
        needs = {number: set(entry.depends_on) for number, entry in entries.items()}
        for entry in entries.values():
            if entry.parent in needs:
                needs[entry.parent].add(entry.number)
        reached: set[int] = set()
        frontier = needs[changed.number]
        while frontier:
            reached |= frontier
            frontier = {number for other in frontier for number in needs.get(other, ())} - reached
        if changed.number in reached:
            raise ToolError("With those dependencies the task would wait for itself. Leave one of them out.")

    def _select(self, clause: str, *parameters: Any) -> list[Entry]:
        sql = f"SELECT body FROM ledger WHERE entity = ? AND owner = ? AND {clause}"
        bodies = map(json.loads, self.tx.column(sql, self.entity, self.owner, *parameters))
        return [Entry(**body | {"origin": Origin(**body["origin"])}) for body in bodies]
