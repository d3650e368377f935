-- What people have said of themselves. It holds for every Entity of the fleet.
CREATE TABLE people (
    id TEXT PRIMARY KEY,
    name TEXT,
    timezone TEXT
);

-- The whole text of a conversation's latest tool results that were too long to show.
CREATE TABLE cut_results (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,  -- of the result's event
    text TEXT NOT NULL,  -- JSON
    untrusted INTEGER NOT NULL,
    PRIMARY KEY (entity, owner, conversation, seq)
);

ALTER TABLE inbox ADD COLUMN truncated INTEGER NOT NULL DEFAULT 0;  -- the reply met the model's output limit
ALTER TABLE mcp_listings ADD COLUMN instructions TEXT;  -- JSON
