-- Each person, or room, has a ledger of their own. A project is an entry that has tasks under it.
CREATE TABLE ledger (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    number INTEGER NOT NULL,
    parent INTEGER,
    is_project INTEGER NOT NULL,
    status TEXT NOT NULL,
    evidence_seq BIGINT,  -- the tool result that shows it done; one result serves one task
    updated_at DOUBLE PRECISION NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, owner, number)
);
CREATE INDEX ledger_by_status ON ledger (entity, owner, status);

-- The latest run of ambient mode for each person or room.
CREATE TABLE ambient_runs (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    running INTEGER NOT NULL,
    heard_at DOUBLE PRECISION NOT NULL,  -- when the Entity last ended a turn for anyone, or the run began
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, owner)
);

-- The Entities whose `ambient.auto_start` has had its effect, and has stayed on since.
CREATE TABLE ambient_auto_starts (
    entity TEXT PRIMARY KEY REFERENCES entities ON DELETE CASCADE
);

-- The tools that a conversation lists, of those that not every conversation does.
CREATE TABLE diets (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    kind TEXT NOT NULL,  -- heavy, crowd or described
    tools TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, owner, conversation, kind)
);
