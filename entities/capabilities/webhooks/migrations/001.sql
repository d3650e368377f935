-- The webhooks' outbox. A row names its event, and is deleted once that is delivered.
CREATE TABLE deliveries (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    webhook TEXT NOT NULL,
    seq BIGINT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at DOUBLE PRECISION,  -- NULL once it is given up
    error TEXT,
    PRIMARY KEY (entity, webhook, seq)
);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;

-- The addresses that answered 410, as digests. Nothing is sent to them until an Operator says so.
CREATE TABLE gone_addresses (digest TEXT PRIMARY KEY);
