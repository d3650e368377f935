-- A day is the number of whole days since 1970, UTC.

CREATE TABLE spend (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    day INTEGER NOT NULL,
    model TEXT NOT NULL,
    priced INTEGER NOT NULL,  -- 0 while `usd` has not been worked out
    calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (entity, day, model, priced)
);
CREATE INDEX spend_by_day ON spend (day, priced);

-- The sum of `spend`, in which a purged Entity still counts.
CREATE TABLE fleet_spend (
    day INTEGER PRIMARY KEY,
    tokens BIGINT NOT NULL DEFAULT 0,
    usd DOUBLE PRECISION NOT NULL DEFAULT 0,
    tallied_revision BIGINT  -- of the fleet, when every actor's log was last added up
);

-- The calls in an actor's log are in `spend` up to `seq`.
CREATE TABLE spend_cursors (
    actor TEXT PRIMARY KEY,
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    seq BIGINT NOT NULL
);

-- Calls under way, each with the most it can cost, and calls that queue for a server. A row lasts no longer
-- than its actor's epoch. It outlasts a purge, so that the fleet is still charged.
CREATE TABLE model_calls (
    number SERIAL KEY,
    id TEXT NOT NULL UNIQUE,
    actor TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    spender TEXT NOT NULL,  -- the Entity
    day INTEGER NOT NULL,
    server TEXT NOT NULL,
    model TEXT NOT NULL,
    background INTEGER NOT NULL,
    running INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION  -- NULL where no limit is in dollars
);

-- After a 429, nobody calls with that key before `until`.
CREATE TABLE model_cooldowns (
    account TEXT PRIMARY KEY,  -- the server, and a short digest of the key
    until DOUBLE PRECISION NOT NULL
);

-- Turns for which there was no room. A row holds until the day turns or the declaration changes.
CREATE TABLE budget_refusals (
    turn BIGINT PRIMARY KEY REFERENCES inbox ON DELETE CASCADE,
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    day INTEGER NOT NULL,
    revision BIGINT NOT NULL,  -- the Entity's plus the fleet's
    reason TEXT NOT NULL
);
CREATE INDEX budget_refusals_by_entity ON budget_refusals (entity);

-- So that each is given once.
CREATE TABLE budget_warnings (
    day INTEGER NOT NULL,
    about TEXT NOT NULL,  -- whose limit, which, and how high
    PRIMARY KEY (day, about)
);
