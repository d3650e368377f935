-- An Entity's world. `revision` counts edits. `pulse` counts all that a viewer must hear of: edits, motion, events.
CREATE TABLE worlds (
    entity TEXT NOT NULL PRIMARY KEY REFERENCES entities ON DELETE CASCADE,
    revision BIGINT NOT NULL DEFAULT 0,
    pulse BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE world_parts (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    name TEXT NOT NULL,  -- entities/<id>, joints/<id>, programs/<id>, environment, avatar or paused
    body TEXT NOT NULL,  -- JSON
    edited BIGINT NOT NULL,  -- the pulse of its last edit
    pulse BIGINT NOT NULL,  -- or later, if physics or a program has moved it since
    PRIMARY KEY (entity, name)
);

-- What undo and redo walk along.
CREATE TABLE world_steps (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL,  -- JSON: the parts to put back, with null for one to remove
    PRIMARY KEY (entity, revision)
);

CREATE TABLE world_requests (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    revision BIGINT NOT NULL,
    pulse BIGINT NOT NULL,
    PRIMARY KEY (entity, id)
);

CREATE TABLE world_events (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    pulse BIGINT NOT NULL,
    is_cue INTEGER NOT NULL,  -- for viewers to act out, and not for the Entity to read
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, pulse)
);

-- The open pages, on whichever bridge.
CREATE TABLE world_viewers (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    person TEXT NOT NULL,
    is_operator INTEGER NOT NULL,
    joined_at DOUBLE PRECISION NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    shown BIGINT NOT NULL DEFAULT -1,  -- the last pulse that it has drawn
    report TEXT NOT NULL DEFAULT '{}',  -- JSON
    PRIMARY KEY (entity, id)
);

CREATE TABLE world_captures (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    person TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    request TEXT NOT NULL,  -- JSON
    answer TEXT,  -- JSON
    PRIMARY KEY (entity, id)
);
