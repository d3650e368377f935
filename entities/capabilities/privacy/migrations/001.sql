-- An erasure is stored before it begins, and goes on until it is done. Then its row names nobody.
CREATE TABLE erasures (
    id TEXT PRIMARY KEY,
    ids TEXT,  -- JSON: the person and their accounts. NULL once only the store's files are left to clean
    conversation TEXT,
    only_entity TEXT,
    author TEXT NOT NULL,
    retry_at DOUBLE PRECISION,  -- NULL once it is done
    error TEXT
);
CREATE INDEX erasures_open ON erasures (retry_at) WHERE retry_at IS NOT NULL;

-- The Entities that may have `retention` set, and when their data is next aged out.
CREATE TABLE retention (
    entity TEXT PRIMARY KEY REFERENCES entities ON DELETE CASCADE,
    due_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX retention_due ON retention (due_at);
