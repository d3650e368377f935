-- Whoever writes these tables holds the row of `coder/<entity>` in `actors`.

CREATE TABLE goals (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    task_id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    status TEXT NOT NULL,
    step TEXT,  -- the id of its item in the coder's inbox; at most one goal of an Entity has one
    queued_at DOUBLE PRECISION NOT NULL,
    task_record TEXT NOT NULL,
    heading TEXT NOT NULL,  -- JSON: what a list shows
    record TEXT NOT NULL,  -- JSON
    diff TEXT NOT NULL DEFAULT '""',  -- JSON
    PRIMARY KEY (entity, task_id)
);
CREATE INDEX goals_by_id ON goals (task_id);
CREATE UNIQUE INDEX goals_one_at_a_time ON goals (entity) WHERE step IS NOT NULL;

CREATE TABLE receipts (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    task_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    signature TEXT,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, task_id, number)
);
CREATE INDEX receipts_by_signature ON receipts (entity, task_id, signature);
