-- A reminder is only a timer in the inbox. A routine is this row, with one timer while it is switched on.
CREATE TABLE routines (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, id)
);

-- How many messages Entities have sent each other on account of one turn. An exchange is no one Entity's.
CREATE TABLE exchanges (
    id TEXT PRIMARY KEY,
    sent INTEGER NOT NULL,
    last_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX exchanges_by_age ON exchanges (last_at);
