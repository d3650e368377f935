-- The latest broadcasts that each Entity was told.
CREATE TABLE news (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    number BIGINT NOT NULL,  -- counts from 1 for each Entity
    text TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (entity, number)
);

-- The ids that were used lately, so that a retry tells nobody twice.
CREATE TABLE broadcasts (
    id TEXT PRIMARY KEY,
    told INTEGER NOT NULL,
    asked INTEGER NOT NULL,
    cursor TEXT NOT NULL,
    digest TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);
CREATE INDEX broadcasts_by_age ON broadcasts (at);
