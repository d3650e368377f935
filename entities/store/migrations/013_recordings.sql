-- A recording is a stretch of the log of `entity/<id>`. Its timeline and snapshots are derived when they are read.
CREATE TABLE recordings (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    number BIGINT NOT NULL,
    began_at DOUBLE PRECISION NOT NULL,
    after_seq BIGINT NOT NULL,
    ended_at DOUBLE PRECISION,  -- NULL while it runs
    last_seq BIGINT,  -- likewise
    saved INTEGER NOT NULL DEFAULT 0,  -- its ZIP was written
    PRIMARY KEY (entity, number)
);
