-- The reply is JSON that fits the message's schema.
ALTER TABLE inbox ADD COLUMN is_data INTEGER NOT NULL DEFAULT 0;

-- The calls of a caller's own tools.
CREATE TABLE caller_calls (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    turn BIGINT NOT NULL REFERENCES inbox ON DELETE CASCADE,
    seq BIGINT NOT NULL,  -- of the event that requested it
    expires_at DOUBLE PRECISION NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',  -- then answered or expired
    digest TEXT,  -- of the result, to tell the same one again from another
    result TEXT,  -- JSON, until the turn has it as an event
    PRIMARY KEY (entity, id)
);
CREATE INDEX caller_calls_by_turn ON caller_calls (turn);

-- Where an event stands in the fleet's one stream; see store/stream.py. NULL if it was imported.
ALTER TABLE events ADD COLUMN position BIGINT;
CREATE INDEX events_in_order ON events (position, seq) WHERE position IS NOT NULL;
ALTER TABLE fleet ADD COLUMN stream_offset BIGINT NOT NULL DEFAULT 0;

-- Each Entity's latest declarations, with the grants that it had.
CREATE TABLE revisions (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    number BIGINT NOT NULL,
    declaration TEXT,  -- JSON; NULL if it was deleted
    grants TEXT NOT NULL,  -- one on each line
    players_words TEXT NOT NULL,
    author TEXT,  -- NULL if it is from before revisions were kept
    at DOUBLE PRECISION,
    PRIMARY KEY (entity, number)
);
