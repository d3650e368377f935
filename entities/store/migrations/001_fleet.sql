-- Times are seconds since 1970, UTC. Flags are 0 or 1. Columns marked JSON hold text.

-- One row.
CREATE TABLE fleet (
    id TEXT PRIMARY KEY,
    has_home INTEGER NOT NULL DEFAULT 0,
    revision BIGINT NOT NULL DEFAULT 0,  -- of `documents` and `servers`, which every declaration draws on
    paused INTEGER NOT NULL DEFAULT 0
);

-- default.yaml, templates and skills, as they were applied.
CREATE TABLE documents (
    kind TEXT NOT NULL,  -- defaults, template or skill
    name TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (kind, name)
);

-- A deleted Entity keeps its row, with no declaration. Whatever an Entity owns refers to this row with
-- ON DELETE CASCADE, so deleting the row purges it.
CREATE TABLE entities (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    declaration TEXT,  -- JSON, before defaults and templates
    source TEXT NOT NULL,  -- file or api
    base_dir TEXT NOT NULL,
    declared_grants TEXT NOT NULL DEFAULT '[]',  -- JSON: what the declaration granted when last applied
    revision BIGINT NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE grants (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    name TEXT NOT NULL,
    PRIMARY KEY (entity, name)
);
CREATE INDEX grants_by_name ON grants (name, entity);

-- The MCP servers that any Entity can be granted.
CREATE TABLE servers (
    name TEXT PRIMARY KEY,
    source TEXT NOT NULL,  -- file or api
    owner TEXT,  -- the Player who registered it; NULL for an Operator's
    body TEXT NOT NULL,  -- JSON
    base_dir TEXT NOT NULL
);

-- The actors that the supervisor keeps running.
CREATE TABLE surfaces (
    name TEXT PRIMARY KEY,
    settings TEXT NOT NULL  -- JSON
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    entities TEXT NOT NULL,  -- JSON
    messages_per_minute INTEGER,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
);

-- Never deleted, so that an epoch is never handed out twice.
CREATE TABLE actors (
    name TEXT PRIMARY KEY,
    epoch BIGINT NOT NULL DEFAULT 0,
    seq BIGINT NOT NULL DEFAULT 0,  -- of its last event
    writes BIGINT NOT NULL DEFAULT 0,  -- in this epoch; tells whether a write of unknown outcome landed
    awake INTEGER NOT NULL DEFAULT 0,
    pid INTEGER,
    node_ip TEXT,
    since DOUBLE PRECISION NOT NULL DEFAULT 0,  -- when it last woke or fell asleep
    active_at DOUBLE PRECISION NOT NULL DEFAULT 0
);
CREATE INDEX actors_awake ON actors (name) WHERE awake = 1;

CREATE TABLE inbox (
    number SERIAL KEY,
    actor TEXT NOT NULL,
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,  -- the idempotency key
    kind TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    origin TEXT NOT NULL,  -- JSON
    background INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued',
    accepted_at DOUBLE PRECISION NOT NULL,
    accepted_seq BIGINT NOT NULL,  -- its events all come after this one
    due_at DOUBLE PRECISION,  -- when it can next run; NULL once it has ended
    held INTEGER NOT NULL DEFAULT 0,  -- an actor is at work on it, so a successor that finds this saw a crash
    cancelling INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,  -- since its last progress
    strikes INTEGER NOT NULL DEFAULT 0,  -- those of the crashes in which it ran alone
    reply TEXT NOT NULL DEFAULT '""',  -- JSON
    error TEXT,  -- JSON
    usage TEXT,  -- JSON
    UNIQUE (actor, id, owner)
);
CREATE INDEX inbox_open ON inbox (actor, owner, conversation, number) WHERE due_at IS NOT NULL;
CREATE INDEX inbox_due ON inbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX inbox_by_entity ON inbox (entity);

CREATE TABLE events (
    actor TEXT NOT NULL,
    seq BIGINT NOT NULL,
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    type TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (actor, seq)
);
CREATE INDEX events_by_conversation ON events (entity, owner, conversation, seq);

-- Loading a conversation starts at `seq`: a summary stands for everything before it.
CREATE TABLE checkpoints (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    actor TEXT NOT NULL,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (entity, actor, owner, conversation)
);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    turn BIGINT NOT NULL REFERENCES inbox ON DELETE CASCADE,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,  -- JSON
    reason TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',  -- then approved, denied, expired or withdrawn
    decided_by TEXT,
    asked_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX approvals_by_turn ON approvals (turn);
CREATE INDEX approvals_pending ON approvals (asked_at) WHERE status = 'pending';
