"""A goal's record. It is complete by itself: the store and `.code_tasks/` hold the same JSON."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from entities.base.messages import Usage
from entities.base.origin import Origin

Status = Literal[
    "queued", "running", "verifying", "pausing", "cancelling",
    "paused", "blocked", "failed", "cancelled", "complete",
]  # fmt: skip
Mode = Literal["work", "verify"]
Claim = Literal["continue", "complete", "blocked"]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Line = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f\x7f]*$")]

STOPPING: tuple[Status, ...] = ("pausing", "cancelling")
ACTIVE: tuple[Status, ...] = ("queued", "running", "verifying", *STOPPING)

GitLevel = Literal["none", "commit", "push"]
ID_PATTERN = "[0-9a-f]{32}"
PROGRESS_FOLDER = "code_tasks"
RECEIPTS_KEPT = 80
PHASES_KEPT = 50
CHECKS_KEPT = 20


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Receipt(Part):
    """What one tool call did."""

    id: str = Field(pattern="^e[1-9][0-9]{0,8}$")
    phase: Count
    tool: str
    arguments: str
    result: str
    success: bool
    evidence: bool = False
    exit_code: int | None = None
    signature: Line | None = None
    """The same for successful calls that tell nothing new."""
    sources: str | None = None
    """The digest of the workspace's sources that it speaks of."""
    by_populace: bool = False
    """It is a run of the goal's `check_command`."""
    outdated: bool = False
    """It was evidence until the sources changed. This is set as it is shown, and never stored."""

    def as_of(self, sources: str | None) -> "Receipt":
        if self.evidence and sources not in (None, self.sources):
            return self.model_copy(update={"evidence": False, "outdated": True})
        return self

    @property
    def number(self) -> int:
        return int(self.id[1:])


class GoalSpend(Part):
    calls: int = 0
    tokens: int = 0
    usd: float = 0
    """Counted only under a limit in dollars."""

    def __add__(self, other: "GoalSpend") -> "GoalSpend":
        return GoalSpend(**{name: amount + getattr(other, name) for name, amount in self})


class Pending(Part):
    tool: str
    arguments: str
    started_at: float


class Checkpoint(Part):
    status: Claim
    evidence: list[str] = []
    sources: str | None = None


class Step(Part):
    """The turn that the goal is taking. A verification is a `check`, if there is one, and then a `verify`."""

    id: Line
    kind: Literal["work", "check", "verify"]
    begun: bool = False
    progressed: bool = False
    """A call succeeded, and told something new."""
    disturbed: bool = False
    """The sources were seen to differ from those being verified."""
    refusal: str | None = None
    """Why a gate stopped the check."""
    interrupted: bool = False
    error: str | None = None


class Logged(Part):
    phase: Count
    mode: Mode
    outcome: str
    summary: str
    ended_at: float


class Check(Part):
    """A command that ran in a verification."""

    receipt: str
    phase: Count
    command: str
    exit_code: int | None
    by_populace: bool


class FileChange(Part):
    path: str
    kind: Literal["added", "modified", "deleted"]
    added: int | None = None
    removed: int | None = None
    """Lines. None for a file that is binary or too large to compare."""
    digest: str = ""
    note: str = ""
    """What the diff does not show of it."""


class FileChanges(Part):
    """How the sources differ from when the goal began."""

    total: int = 0
    added: int = 0
    removed: int = 0
    files: list[FileChange] = []


class Heading(Part):
    """What a list shows of a goal."""

    task_id: str = Field(pattern=f"^{ID_PATTERN}$")
    entity: str
    objective: str
    origin: Origin
    status: Status = "queued"
    mode: Mode = "work"
    phase: Count = 0
    task_record: Line
    reason: str | None = None
    approval: str | None = None
    """The question that it waits on."""
    created_at: float
    updated_at: float


class Goal(Heading):
    version: Literal[1] = 1
    revision: Count = 0
    queued_at: float = 0
    git: GitLevel = "none"
    success_criteria: str
    check_command: str | None = None
    request_context: str = ""
    terms: dict[str, Any] = {}
    """The arguments that it was started with, less the objective and the defaults."""
    personal: bool = False
    """It works in the asker's own workspace, as their trusted calls do."""
    worktree: Line | None = None
    """The repository of which it has a worktree, as a folder of the workspace."""
    branch: Line | None = None
    amendments: list[str] = []
    amendments_heard: Count = 0

    steps_per_phase: int = Field(24, ge=1)
    max_phases: Count = 0
    phase_allowance: Count = 0
    remaining_seconds: float
    limit: GoalSpend = Field(default_factory=GoalSpend)
    """0 is none. It counts from `spent_at_resume`."""
    spent: GoalSpend = Field(default_factory=GoalSpend)
    spent_at_resume: GoalSpend = Field(default_factory=GoalSpend)

    summary: str = ""
    next_steps: str = ""
    last_said: str = ""
    last_notification_at: float | None = None
    phase_log: list[Logged] = []
    step: Step | None = None
    checkpoint: Checkpoint | None = None
    in_flight: Pending | None = None
    recovery_note: str | None = None
    recovered_in_phase: Count = 0

    sequence: Count = 0
    receipts: list[Receipt] = []
    sources: str | None = None
    """Their digest, as last seen."""
    world_edits: Count = 0
    """Its calls that may have changed the Entity's world. Like a change to a file, each outdates evidence."""
    candidate_evidence: list[str] = []
    candidate_sources: str | None = None
    checked: bool = False
    """`check_command` has passed in this verification."""
    checks: list[Check] = []
    completion_evidence: list[str] = []

    stalled_phases: Count = 0
    blocker: str = ""
    blocker_count: Count = 0
    errors: Count = 0

    changes: FileChanges = Field(default_factory=FileChanges)
    usage: Usage = Usage()
    report: str | None = None
    """What the conversation was told when it last stopped."""
