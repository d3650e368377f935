"""What the bridge takes and answers. Made by `python -m surfaces.bridge.client_source`."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class Accepted(TypedDict):
    id: str
    type: Literal["accepted"]


class Account(TypedDict):
    account: str


class Alive(TypedDict):
    status: Literal["ok"]


class ApprovalAsked(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["approval_asked"]
    approval: str
    call_id: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    expires_at: float


class ApprovalDecided(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["approval_decided"]
    approval: str
    call_id: str
    decision: Literal["approved", "denied", "expired"]
    by: NotRequired[str | None]


class Approvals(TypedDict):
    approvals: list[Question]


class Asset(TypedDict):
    url: str
    format: Literal["glb"]
    fit: NotRequired[float | None]


class AttachedFile(TypedDict):
    name: str
    data: str
    media_type: NotRequired[str | None]
    voice_seconds: NotRequired[float | None]


class Attachment(TypedDict):
    id: str
    name: str
    media_type: str
    size: int
    voice_seconds: NotRequired[float | None]
    text: NotRequired[str | None]
    unread: NotRequired[str | None]


class AuditRecord(TypedDict):
    number: int
    at: float
    author: str
    author_name: str
    action: str
    subject: str
    subject_name: str
    entity: str | None
    before: Any
    after: Any


class AuditTrail(TypedDict):
    records: list[AuditRecord]


class Available(TypedDict):
    builtin: list[Option]
    mcp_servers: list[Option]
    skills: list[Option]


class Avatar(TypedDict):
    position: NotRequired[list[float]]
    speed: NotRequired[Literal["walk", "fast"]]
    look: NotRequired[str]
    emotion: NotRequired[
        Literal["attentive", "calm", "concerned", "curious", "excited", "happy", "thoughtful"]
    ]
    intensity: NotRequired[float]


class Backlog(TypedDict):
    entity: str
    webhook: str
    waiting: int
    given_up: int
    error: str | None


class Backlogs(TypedDict):
    webhooks: list[Backlog]


class BlenderProject(TypedDict):
    project_id: str
    name: str
    state: Literal["ready", "working", "stopping", "stopped", "failed"]
    revisions: list[BlenderRevision]
    outcome: dict[str, Any]


class BlenderProjects(TypedDict):
    projects: list[BlenderProject]


class BlenderRevision(TypedDict):
    number: int
    published: bool
    created_at: float
    bytes: int
    files: dict[str, str]


class Bots(TypedDict):
    bots: list[Health]


class Briefed(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["briefing"]
    notes: dict[str, str]


class Broadcast(TypedDict):
    text: str
    entities: NotRequired[list[str]]
    reply: NotRequired[bool]
    conversation: NotRequired[str]
    id: NotRequired[str | None]


class Bundle(TypedDict):
    base_dir: str
    files: NotRequired[list[File]]
    skills: NotRequired[dict[str, Skill]]
    warnings: NotRequired[list[str]]
    has_folder: NotRequired[bool]


class CallRefused(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["refusal"]
    call_id: str
    tool: str
    gate: str
    reason: str
    person: str


class Caller(TypedDict):
    person: str
    name: str
    role: Literal["operator", "member", "player", "guest"]
    entities: list[str]


class CallerCall(TypedDict):
    id: str
    name: str
    arguments: dict[str, Any]
    caller: dict[str, str]


class CallerTool(TypedDict):
    type: Literal["function"]
    function: Function


class CallerToolResult(TypedDict):
    id: str
    content: Any
    is_error: NotRequired[bool]


class Change(TypedDict):
    action: Literal["added", "changed", "removed"]
    kind: str
    name: str
    details: NotRequired[list[str]]


class Changes(TypedDict):
    changes: NotRequired[list[Change]]
    unchanged: NotRequired[int]
    warnings: NotRequired[list[str]]
    dry_run: NotRequired[bool]


class ChatMessage(TypedDict):
    role: str
    tool_calls: NotRequired[list[Any] | None]
    tool_call_id: NotRequired[str | None]
    content: NotRequired[str | list[Part] | None]


class ChatRequest(TypedDict):
    response_format: NotRequired[ResponseFormat | None]
    tools: NotRequired[list[CallerTool] | None]
    tool_choice: NotRequired[Literal["auto", "none", "required"] | CallerTool | None]
    parallel_tool_calls: NotRequired[bool | None]
    tool_timeout: NotRequired[float]
    model: str
    messages: list[ChatMessage]
    user: NotRequired[str | None]
    safety_identifier: NotRequired[str | None]
    stream: NotRequired[bool | None]
    stream_options: NotRequired[StreamOptions | None]


class Check(TypedDict):
    receipt: str
    phase: int
    command: str
    exit_code: int | None
    by_populace: bool


class Checkpoint(TypedDict):
    status: Literal["continue", "complete", "blocked"]
    evidence: NotRequired[list[str]]
    sources: NotRequired[str | None]


class Compacted(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["compacted"]
    summary: str
    keep_from: int
    model: NotRequired[str]
    usage: NotRequired[Usage]


class ConsolePage(TypedDict):
    page: str
    title: str
    place: NotRequired[Literal["fleet", "entity", "settings"]]
    role: NotRequired[Literal["operator", "member", "player", "guest"]]
    order: NotRequired[int]


class Control(TypedDict):
    type: NotRequired[Literal["button", "toggle", "slider"]]
    label: NotRequired[str]
    value: NotRequired[float]
    min: NotRequired[float]
    max: NotRequired[float]
    step: NotRequired[float]


class Conversation(TypedDict):
    owner: str
    conversation: str
    active_at: float


class Conversations(TypedDict):
    conversations: list[Conversation]


class Correction(TypedDict):
    text: NotRequired[str | None]
    shared: NotRequired[bool | None]


class Decided(TypedDict):
    id: str
    status: Literal["approved", "denied"]


class Delayed(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["delayed"]
    reason: str
    until: float


class Delta(TypedDict):
    owner: str
    conversation: str
    turn: str
    text: str
    type: Literal["delta"]


class Described(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]


class Detail(TypedDict):
    task_id: str
    entity: str
    objective: str
    origin: Origin
    status: NotRequired[
        Literal[
            "queued",
            "running",
            "verifying",
            "pausing",
            "cancelling",
            "paused",
            "blocked",
            "failed",
            "cancelled",
            "complete",
        ]
    ]
    mode: NotRequired[Literal["work", "verify"]]
    phase: NotRequired[int]
    task_record: str
    reason: NotRequired[str | None]
    approval: NotRequired[str | None]
    created_at: float
    updated_at: float
    version: Literal[1]
    revision: NotRequired[int]
    queued_at: NotRequired[float]
    git: NotRequired[Literal["none", "commit", "push"]]
    success_criteria: str
    check_command: NotRequired[str | None]
    request_context: NotRequired[str]
    terms: NotRequired[dict[str, Any]]
    personal: NotRequired[bool]
    worktree: NotRequired[str | None]
    branch: NotRequired[str | None]
    amendments: NotRequired[list[str]]
    amendments_heard: NotRequired[int]
    steps_per_phase: NotRequired[int]
    max_phases: NotRequired[int]
    phase_allowance: NotRequired[int]
    remaining_seconds: float
    limit: NotRequired[GoalSpend]
    spent: NotRequired[GoalSpend]
    spent_at_resume: NotRequired[GoalSpend]
    summary: NotRequired[str]
    next_steps: NotRequired[str]
    last_said: NotRequired[str]
    last_notification_at: NotRequired[float | None]
    phase_log: NotRequired[list[Logged]]
    step: NotRequired[Step | None]
    checkpoint: NotRequired[Checkpoint | None]
    in_flight: NotRequired[Pending | None]
    recovery_note: NotRequired[str | None]
    recovered_in_phase: NotRequired[int]
    sequence: NotRequired[int]
    receipts: NotRequired[list[Receipt]]
    sources: NotRequired[str | None]
    world_edits: NotRequired[int]
    candidate_evidence: NotRequired[list[str]]
    candidate_sources: NotRequired[str | None]
    checked: NotRequired[bool]
    checks: NotRequired[list[Check]]
    completion_evidence: NotRequired[list[str]]
    stalled_phases: NotRequired[int]
    blocker: NotRequired[str]
    blocker_count: NotRequired[int]
    errors: NotRequired[int]
    changes: NotRequired[FileChanges]
    usage: NotRequired[Usage]
    report: NotRequired[str | None]
    ok: NotRequired[bool]
    receipts_total: int
    worker_active: bool
    executing_tool: str | None


class Diff(TypedDict):
    changes: FileChanges
    diff: str


class Document(TypedDict):
    revision: NotRequired[int]
    entities: list[Thing]
    joints: NotRequired[list[Joint]]
    programs: NotRequired[list[Program]]
    environment: NotRequired[Environment]
    avatar: NotRequired[Avatar]
    paused: NotRequired[bool]


class Edited(TypedDict):
    text: str
    version: NotRequired[str | None]


class Element(TypedDict):
    tag: str
    attributes: NotRequired[dict[str, str]]
    children: NotRequired[list[Element | str]]


class Entities(TypedDict):
    entities: list[EntityStatus]
    total: int


class EntitySpend(TypedDict):
    day: str
    spend: Spend
    daily_tokens: int
    daily_usd: float
    warnings: list[str]
    exhausted: str | None


class EntityStatus(TypedDict):
    id: str
    name: str
    state: Literal["asleep", "awake"]
    epoch: int
    pid: int | None
    node_ip: str | None
    host: str | None
    paused: bool
    inbox: int
    coding: NotRequired[bool]
    declaration: NotRequired[dict[str, Any] | None]


class Environment(TypedDict):
    preset: NotRequired[Literal["default", "workshop", "cozy", "nature", "space", "party", "focus", "night"]]
    sky: NotRequired[str | None]
    ground: NotRequired[str | None]
    lighting: NotRequired[str | None]
    fog: NotRequired[float | None]
    exposure: NotRequired[float | None]


class Erasure(TypedDict):
    id: str
    done: bool
    error: str | None


class Events(TypedDict):
    events: list[
        Received
        | Briefed
        | Delayed
        | Replied
        | ToolStarted
        | ToolFinished
        | CallRefused
        | ApprovalAsked
        | ApprovalDecided
        | ToolsRequested
        | Said
        | Noticed
        | Compacted
        | Inherited
        | TurnEnded
    ]


class Failed(TypedDict):
    ok: bool
    error: str


class Failure(TypedDict):
    error: Problem


class Feature(TypedDict):
    name: str
    summary: str
    status: Literal["ready", "partly", "unchecked", "lacking", "off"]
    lacks: NotRequired[str | None]
    switch: NotRequired[str | None]
    extra: NotRequired[str | None]
    tools: NotRequired[list[str]]
    granted: NotRequired[bool | None]


class Features(TypedDict):
    model: Feature
    families: list[Feature]


class File(TypedDict):
    kind: Literal["defaults", "template", "entities"]
    path: str
    text: str
    folder: NotRequired[str | None]


class FileChange(TypedDict):
    path: str
    kind: Literal["added", "modified", "deleted"]
    added: NotRequired[int | None]
    removed: NotRequired[int | None]
    digest: NotRequired[str]
    note: NotRequired[str]


class FileChanges(TypedDict):
    total: NotRequired[int]
    added: NotRequired[int]
    removed: NotRequired[int]
    files: NotRequired[list[FileChange]]


class FleetSpend(TypedDict):
    first_day: str
    day: str
    fleet: Spend
    daily_tokens: int
    daily_usd: float
    entities: dict[str, Spend]
    rows: list[SpendRow]


class Forgotten(TypedDict):
    forgotten: int


class Fork(TypedDict):
    conversation: NotRequired[str | None]
    person: NotRequired[str | None]
    wait: NotRequired[float]


class Function(TypedDict):
    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]


class Geometry(TypedDict):
    shape: NotRequired[Literal["box", "sphere", "cylinder", "cone", "torus", "mesh", "line"]]
    size: NotRequired[list[float]]
    vertices: NotRequired[list[float] | None]
    indices: NotRequired[list[int] | None]
    instances: NotRequired[list[Transform] | None]


class GoalSpend(TypedDict):
    calls: NotRequired[int]
    tokens: NotRequired[int]
    usd: NotRequired[float]


class Granted(TypedDict):
    grants: list[str]


class Heading(TypedDict):
    task_id: str
    entity: str
    objective: str
    origin: Origin
    status: NotRequired[
        Literal[
            "queued",
            "running",
            "verifying",
            "pausing",
            "cancelling",
            "paused",
            "blocked",
            "failed",
            "cancelled",
            "complete",
        ]
    ]
    mode: NotRequired[Literal["work", "verify"]]
    phase: NotRequired[int]
    task_record: str
    reason: NotRequired[str | None]
    approval: NotRequired[str | None]
    created_at: float
    updated_at: float


class Health(TypedDict):
    name: str
    platform: str
    username: str | None
    healthy: bool
    problem: str | None
    heard_at: float | None
    entities: list[str]
    outbox: int
    undelivered: str | None
    strangers: list[Stranger]


class Heard(TypedDict):
    cursor: str
    entity: str
    event: (
        Received
        | Briefed
        | Delayed
        | Replied
        | ToolStarted
        | ToolFinished
        | CallRefused
        | ApprovalAsked
        | ApprovalDecided
        | ToolsRequested
        | Said
        | Noticed
        | Compacted
        | Inherited
        | TurnEnded
    )
    type: Literal["event"]


class Holder(TypedDict):
    entity: str
    grants: list[str]


class Holders(TypedDict):
    entities: list[str]
    holders: list[Holder]


class Image(TypedDict):
    media_type: str
    data: str


class ImageUrl(TypedDict):
    url: str


class Imported(TypedDict):
    servers: list[Server]
    skipped: list[str]
    warnings: list[str]


class Inbox(TypedDict):
    messages: list[Unanswered]
    resets: list[str]
    decided: dict[str, str]


class Inherited(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["inherited"]
    role: Literal["user", "assistant", "note"]
    text: str
    images: NotRequired[list[Image]]
    calls: NotRequired[list[ToolCall]]
    opaque: NotRequired[dict[str, Any]]
    results: NotRequired[list[ToolFinished]]


class Issued(TypedDict):
    id: str
    token: str
    person: str


class Joint(TypedDict):
    id: str
    type: Literal["hinge", "slider", "ball", "spring", "rope"]
    a: str
    b: str
    anchorA: NotRequired[list[float]]
    anchorB: NotRequired[list[float]]
    axis: NotRequired[list[float]]
    limits: NotRequired[list[float] | None]
    motor: NotRequired[Motor | None]
    length: NotRequired[float]
    stiffness: NotRequired[float]
    damping: NotRequired[float]


JsonValue = Any


class Light(TypedDict):
    color: NotRequired[str]
    intensity: NotRequired[float]


class Listed(TypedDict):
    number: int
    began_at: float
    ended_at: float | None
    events: int
    file: str | None


class Logged(TypedDict):
    phase: int
    mode: Literal["work", "verify"]
    outcome: str
    summary: str
    ended_at: float


class Material(TypedDict):
    color: NotRequired[str]
    roughness: NotRequired[float]
    metalness: NotRequired[float]
    opacity: NotRequired[float]
    emissive: NotRequired[str | None]
    glow: NotRequired[float]
    pattern: NotRequired[Literal["stripes", "pips"] | None]


class Memories(TypedDict):
    memories: list[Memory]
    total: int
    next: NotRequired[int | None]


class Memory(TypedDict):
    id: int
    text: str
    owner: str
    person: str
    shared: bool
    saved_at: float


class Moment(TypedDict):
    seq: int
    timestamp_ns: int
    layer: Literal["sys", "tool", "agent"]
    event_type: str
    trace_id: str
    owner: str
    conversation: str
    data: dict[str, Any]


class Motor(TypedDict):
    velocity: float
    strength: NotRequired[float]


class NamedSchema(TypedDict):
    name: NotRequired[str]
    schema: dict[str, Any]


class NewGoal(TypedDict):
    objective: str
    git: NotRequired[Literal["none", "commit", "push"]]
    success_criteria: NotRequired[str]
    check_command: NotRequired[str]
    steps_per_phase: NotRequired[int]
    max_phases: NotRequired[int]
    max_runtime_seconds: NotRequired[float]
    max_model_calls: NotRequired[int]
    max_tokens: NotRequired[int]
    max_usd: NotRequired[float]
    worktree: NotRequired[str]
    task_record_path: NotRequired[str]
    conversation: NotRequired[str]


class NewMessage(TypedDict):
    response_format: NotRequired[ResponseFormat | None]
    tools: NotRequired[list[CallerTool] | None]
    tool_choice: NotRequired[Literal["auto", "none", "required"] | CallerTool | None]
    parallel_tool_calls: NotRequired[bool | None]
    tool_timeout: NotRequired[float]
    text: str
    conversation: NotRequired[str]
    person: NotRequired[str | None]
    name: NotRequired[str | None]
    timezone: NotRequired[str | None]
    context: NotRequired[str | None]
    images: NotRequired[list[Picture]]
    files: NotRequired[list[AttachedFile]]
    id: NotRequired[str | None]
    wait: NotRequired[float]
    reply: NotRequired[bool]


class NewPerson(TypedDict):
    name: str
    role: NotRequired[Literal["operator", "member", "player", "guest"]]
    timezone: NotRequired[str | None]
    approves: NotRequired[list[str]]


class NewReminder(TypedDict):
    conversation: NotRequired[str]
    person: NotRequired[str | None]
    id: NotRequired[str | None]
    message: str
    when: str


class NewRoutine(TypedDict):
    conversation: NotRequired[str]
    person: NotRequired[str | None]
    id: NotRequired[str | None]
    name: str
    description: str
    schedule: str
    priority: NotRequired[Literal["low", "normal", "high"]]
    context: NotRequired[str]
    self_destruct_condition: NotRequired[str]


class NewToken(TypedDict):
    name: str
    role: NotRequired[Literal["operator", "member", "player", "guest"] | None]
    person: NotRequired[str | None]
    entities: NotRequired[list[str]]
    expires_in: NotRequired[float | None]
    messages_per_minute: NotRequired[int | None]


class Noticed(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["notice"]
    text: str
    files: NotRequired[list[Attachment]]
    markdown: NotRequired[bool]


class OfferedTool(TypedDict):
    name: str
    description: str


class Option(TypedDict):
    grant: str
    name: str
    description: NotRequired[str]
    tools: NotRequired[list[str]]
    enabled: NotRequired[bool]


class Ordered(TypedDict):
    ok: bool
    task_id: str
    status: str
    task_record: str
    objective: str
    existing: NotRequired[bool]


class Origin(TypedDict):
    person: str
    role: Literal["operator", "member", "player", "guest"]
    conversation: NotRequired[str]
    room: NotRequired[str | None]
    name: NotRequired[str | None]
    surface: NotRequired[str | None]
    address: NotRequired[str | None]
    hops: NotRequired[int]
    timezone: NotRequired[str | None]
    account: NotRequired[str | None]


class Outcome(TypedDict):
    id: str
    status: Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
    reply: NotRequired[str]
    error: NotRequired[str | None]
    usage: NotRequired[Usage | None]
    truncated: NotRequired[bool]
    data: NotRequired[Any]
    tool_calls: NotRequired[list[CallerCall]]


class Overview(TypedDict):
    total: int
    awake: int
    paused: bool
    queue: str | None
    spend: SpentToday
    entities: dict[str, Standing]


class Panel(TypedDict):
    type: NotRequired[Literal["markdown", "card", "code", "image", "chart"]]
    title: NotRequired[str]
    content: str
    width: NotRequired[float]


class Part(TypedDict):
    type: str
    text: NotRequired[str]
    image_url: NotRequired[ImageUrl | None]


class Passed(TypedDict):
    ok: bool
    tools: list[OfferedTool]


class Pending(TypedDict):
    tool: str
    arguments: str
    started_at: float


class People(TypedDict):
    people: list[Person]


class Person(TypedDict):
    id: str
    name: str
    role: NotRequired[Literal["operator", "member", "player", "guest"] | None]
    timezone: NotRequired[str | None]
    approves: NotRequired[list[str]]
    accounts: NotRequired[list[str]]


class PersonEdit(TypedDict):
    name: NotRequired[str | None]
    role: NotRequired[Literal["operator", "member", "player", "guest"] | None]
    timezone: NotRequired[str | None]
    approves: NotRequired[list[str] | None]


class Persona(TypedDict):
    name: str
    backstory: str
    values: list[str]
    boundaries: list[str]


class PersonaEdit(TypedDict):
    was: Persona
    now: Persona


class Physics(TypedDict):
    mode: NotRequired[Literal["dynamic", "fixed", "kinematic"]]
    mass: NotRequired[float]
    restitution: NotRequired[float]
    friction: NotRequired[float]
    damping: NotRequired[float]
    gravity: NotRequired[float]


class Picture(TypedDict):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str


class Preview(TypedDict):
    snapshot: Snapshot
    tokens: int
    messages: list[dict[str, Any]]


class Problem(TypedDict):
    code: str
    message: str


class Program(TypedDict):
    id: str
    source: str
    entityIds: NotRequired[list[str]]
    params: NotRequired[dict[str, JsonValue]]
    state: NotRequired[dict[str, JsonValue]]
    status: NotRequired[Literal["running", "paused", "failed"]]
    error: NotRequired[str | None]


class Question(TypedDict):
    id: str
    entity: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    person: str
    name: str
    role: Literal["operator", "member", "player", "guest"]
    owner: str
    conversation: str
    asked_at: float
    expires_at: float


class Queue(TypedDict):
    notice: str | None


class Reached(TypedDict):
    cursor: str
    type: Literal["cursor"]


class Reason(TypedDict):
    code: str
    text: str


class Receipt(TypedDict):
    id: str
    phase: int
    tool: str
    arguments: str
    result: str
    success: bool
    evidence: NotRequired[bool]
    exit_code: NotRequired[int | None]
    signature: NotRequired[str | None]
    sources: NotRequired[str | None]
    by_populace: NotRequired[bool]
    outdated: NotRequired[bool]


class Receipts(TypedDict):
    receipts: list[Receipt]
    total: int


class Received(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["message"]
    text: str
    person: str
    name: NotRequired[str | None]
    images: NotRequired[list[Image]]
    context: NotRequired[str | None]
    files: NotRequired[list[Attachment]]
    role: NotRequired[str]
    stamp: NotRequired[str]
    revision: NotRequired[int]


class Recordings(TypedDict):
    enabled: bool
    recordings: list[Listed]


class Registry(TypedDict):
    tools: list[Described]


class Reminder(TypedDict):
    id: str
    message: str
    due_at: float
    origin: Origin


class ReminderEdit(TypedDict):
    message: NotRequired[str | None]
    when: NotRequired[str | None]


class Reminders(TypedDict):
    reminders: list[Reminder]
    timezone: str


class Removed(TypedDict):
    deleted: str


class Replied(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["assistant"]
    text: str
    calls: NotRequired[list[ToolCall]]
    opaque: NotRequired[dict[str, Any]]
    model: NotRequired[str]
    usage: NotRequired[Usage]


class Reset(TypedDict):
    owner: str
    conversation: str
    turn: str
    type: Literal["reset"]


class ResponseFormat(TypedDict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NotRequired[NamedSchema | None]


class Results(TypedDict):
    results: list[CallerToolResult]
    person: NotRequired[str | None]
    wait: NotRequired[float]


class Resume(TypedDict):
    instructions: NotRequired[str]
    git: NotRequired[Literal["none", "commit", "push"] | None]
    additional_seconds: NotRequired[float]


class Resumed(TypedDict):
    id: str
    status: Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
    conversation: str


class Retried(TypedDict):
    deliveries: int


class Revised(TypedDict):
    number: int
    declaration: dict[str, Any] | None
    grants: list[str]
    author: str | None
    at: float | None
    author_name: str | None
    changes: list[str]


class Revision(TypedDict):
    revision: int


class Revisions(TypedDict):
    revisions: list[Revised]


class Rollback(TypedDict):
    revision: int


class Routine(TypedDict):
    id: str
    name: str
    description: str
    schedule: str
    rule: Rule
    origin: Origin
    created_at: float
    priority: NotRequired[Literal["low", "normal", "high"]]
    context: NotRequired[str]
    self_destruct_condition: NotRequired[str]
    enabled: NotRequired[bool]
    next_at: NotRequired[float | None]
    timer: NotRequired[str | None]
    message: NotRequired[str | None]
    failures: NotRequired[int]
    runs: NotRequired[list[Run]]
    needs_grant: NotRequired[bool]
    declared: NotRequired[str | None]


class RoutineEdit(TypedDict):
    name: NotRequired[str | None]
    description: NotRequired[str | None]
    schedule: NotRequired[str | None]
    priority: NotRequired[Literal["low", "normal", "high"] | None]
    context: NotRequired[str | None]
    self_destruct_condition: NotRequired[str | None]
    enabled: NotRequired[bool | None]


class Routines(TypedDict):
    routines: list[Routine]
    timezone: str


class Rule(TypedDict):
    cron: NotRequired[str]
    every_days: NotRequired[int]
    every_seconds: NotRequired[int]
    start: NotRequired[float]
    every_weeks: NotRequired[int]
    every_months: NotRequired[int]
    zone: NotRequired[str]


class Run(TypedDict):
    due_at: float
    status: Literal["done", "failed", "cancelled", "missed", "skipped"]
    error: NotRequired[str | None]


class Said(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["said"]
    text: str
    files: NotRequired[list[Attachment]]


class SentFile(TypedDict):
    name: str
    media_type: str
    data: str


class Server(TypedDict):
    id: str
    name: str
    transport: str
    url: str | None
    command: str | None
    args: list[str]
    env_names: list[str]
    header_names: list[str]
    has_auth: bool
    signed_in: bool
    source: str
    owner: str | None
    entity: str | None
    error: str | None
    suspended: bool


class ServerChanges(TypedDict):
    name: NotRequired[str | None]
    preset: NotRequired[str | None]
    transport: NotRequired[str | None]
    url: NotRequired[str | None]
    command: NotRequired[str | None]
    args: NotRequired[list[str | int | float | bool] | None]
    env: NotRequired[dict[str, str | int | float | bool | None] | None]
    headers: NotRequired[dict[str, str | None] | None]
    authorization: NotRequired[str | None]


class ServerInput(TypedDict):
    id: str
    description: str
    secret: bool


class ServerPreset(TypedDict):
    name: str
    title: str
    url: str
    sign_in: Literal["oauth", "token"]
    hint: str
    docs: str


class ServerPresets(TypedDict):
    presets: list[ServerPreset]


class ServerSignIn(TypedDict):
    signed_in_at: float | None


class Servers(TypedDict):
    servers: list[Server]


class ServersPreview(TypedDict):
    names: list[str]
    skipped: list[str]
    warnings: list[str]
    inputs: list[ServerInput]


class SetAside(TypedDict):
    entity: str
    file: str
    problem: str


class SharedHost(TypedDict):
    name: str
    node_ip: str | None
    pid: int | None
    residents: int


class SharedHosts(TypedDict):
    hosts: list[SharedHost]
    max_residents: int
    alone: int


class SignInRequest(TypedDict):
    public_url: NotRequired[str | None]
    client_id: NotRequired[str | None]
    client_secret: NotRequired[str | None]


class Skill(TypedDict):
    name: str
    description: str
    compatibility: NotRequired[str | None]
    body: str
    files: NotRequired[dict[str, str]]
    left_out: NotRequired[dict[str, str]]


class Snapshot(TypedDict):
    snapshot_id: int
    timestamp: float
    owner: str
    conversation: str
    status: str
    last_query: str
    last_result: str
    error: str | None
    usage: Usage


class Snapshots(TypedDict):
    snapshots: list[Snapshot]
    next: int | None


class Source(TypedDict):
    text: str
    version: str
    from_file: bool


class Spend(TypedDict):
    tokens: NotRequired[int]
    usd: NotRequired[float]
    unpriced_tokens: NotRequired[int]


class SpendRow(TypedDict):
    day: str | None
    entity: str | None
    person: str | None
    name: str | None
    model: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    tokens: int
    usd: float
    unpriced_tokens: int


class SpentToday(TypedDict):
    tokens: NotRequired[int]
    usd: NotRequired[float]


class Standing(TypedDict):
    spend: SpentToday
    reasons: list[Reason]


class Status(TypedDict):
    owner: str
    conversation: str
    turn: str
    text: str
    type: Literal["status"]


class Steer(TypedDict):
    instructions: str


class Step(TypedDict):
    id: str
    kind: Literal["work", "check", "verify"]
    begun: NotRequired[bool]
    progressed: NotRequired[bool]
    disturbed: NotRequired[bool]
    refusal: NotRequired[str | None]
    interrupted: NotRequired[bool]
    error: NotRequired[str | None]


class Stranger(TypedDict):
    person: str
    name: str
    told_at: float


class StreamOptions(TypedDict):
    include_usage: NotRequired[bool]


class Summary(TypedDict):
    id: str
    rows: dict[str, int]
    files: int
    notes: list[str]


class Switched(TypedDict):
    paused: bool
    goals: list[str]


class Taken(TypedDict):
    id: str | None


class Tasks(TypedDict):
    tasks: list[Heading]
    damaged: list[SetAside]
    ok: NotRequired[bool]


class Text(TypedDict):
    content: str
    height: NotRequired[float]
    color: NotRequired[str]
    pin: NotRequired[bool]


class Texts(TypedDict):
    texts: list[str]


class Thing(TypedDict):
    id: str
    kind: NotRequired[Literal["shape", "group", "light", "control", "asset", "panel", "text"]]
    name: NotRequired[str | None]
    label: NotRequired[str | None]
    parent: NotRequired[str | None]
    tags: NotRequired[list[str]]
    transform: NotRequired[Transform]
    geometry: NotRequired[Geometry | None]
    material: NotRequired[Material]
    physics: NotRequired[Physics | None]
    control: NotRequired[Control | None]
    asset: NotRequired[Asset | None]
    light: NotRequired[Light | None]
    panel: NotRequired[Panel | None]
    text: NotRequired[Text | None]
    grabbable: NotRequired[bool]
    notify: NotRequired[bool]
    visible: NotRequired[bool]


class Tidying(TypedDict):
    conversation: NotRequired[str]
    person: NotRequired[str | None]
    wait: NotRequired[float]


class Timeline(TypedDict):
    events: list[Moment]
    next: int | None


class Token(TypedDict):
    id: str
    name: str
    person: str
    role: Literal["operator", "member", "player", "guest"]
    entities: list[str]
    messages_per_minute: NotRequired[int | None]
    expires_at: NotRequired[float | None]
    shares_people: NotRequired[bool]


class Tokens(TypedDict):
    tokens: list[Token]


class Told(TypedDict):
    id: str
    told: int
    asked: int
    cursor: str


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: str


class ToolFinished(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["tool_result"]
    call_id: str
    tool: str
    text: str
    images: NotRequired[list[Image]]
    is_error: NotRequired[bool]
    ends_turn: NotRequired[bool]


class ToolRequest(TypedDict):
    tool: str
    arguments: NotRequired[dict[str, Any]]
    id: NotRequired[str | None]


class ToolResult(TypedDict):
    text: str
    images: NotRequired[list[Image]]
    is_error: NotRequired[bool]
    said: NotRequired[str]
    files: NotRequired[list[SentFile]]


class ToolStarted(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["tool_started"]
    call_id: str
    tool: str


class ToolsRequested(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["tools_requested"]
    calls: list[CallerCall]
    expires_at: float


class Transform(TypedDict):
    position: NotRequired[list[float]]
    rotation: NotRequired[list[float]]
    scale: NotRequired[list[float]]


class Trees(TypedDict):
    trees: list[list[Element | str]]


class TurnEnded(TypedDict):
    seq: NotRequired[int]
    epoch: NotRequired[int]
    at: NotRequired[float]
    owner: NotRequired[str]
    conversation: NotRequired[str]
    turn: NotRequired[str]
    type: Literal["turn_ended"]
    status: Literal["done", "failed", "cancelled"]
    reply: NotRequired[str]
    error: NotRequired[str | None]
    usage: NotRequired[Usage]
    withheld: NotRequired[bool]
    keeps_message: NotRequired[bool]
    truncated: NotRequired[bool]
    is_data: NotRequired[bool]


class Unanswered(TypedDict):
    id: str
    text: str
    files: list[str]


class Unnamed(TypedDict):
    people: list[str]


class Usage(TypedDict):
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    cached_tokens: NotRequired[int]
    cache_write_tokens: NotRequired[int]


class Verdict(TypedDict):
    decision: Literal["approve", "deny"]


class View(TypedDict):
    grants: list[str]
    available: Available
    locked: list[str]


class Why(TypedDict):
    id: str
    reasons: list[Reason]
    place: str
