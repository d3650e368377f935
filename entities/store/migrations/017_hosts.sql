-- The shared host that it is awake in. NULL while it is asleep, or in an actor of its own.
ALTER TABLE actors ADD COLUMN host TEXT;
CREATE INDEX actors_by_host ON actors (host) WHERE host IS NOT NULL;
CREATE INDEX actors_awake_alone ON actors (name) WHERE awake = 1 AND host IS NULL;

-- Why it is kept out of shared hosts, and until when.
ALTER TABLE actors ADD COLUMN apart_reason TEXT;
ALTER TABLE actors ADD COLUMN apart_until DOUBLE PRECISION NOT NULL DEFAULT 0;

-- Goes up with each change to the catalog, so that a count of the Entities can be kept.
ALTER TABLE fleet ADD COLUMN changes BIGINT NOT NULL DEFAULT 0;
