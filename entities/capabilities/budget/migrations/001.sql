-- Spend is kept for each person too. '' is nobody known.
ALTER TABLE spend RENAME TO spend_before;
DROP INDEX spend_by_day;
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
    person TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (entity, day, model, person, priced)
);
INSERT INTO spend SELECT *, '' FROM spend_before;
DROP TABLE spend_before;
CREATE INDEX spend_by_day ON spend (day, priced);

ALTER TABLE model_calls ADD COLUMN person TEXT NOT NULL DEFAULT '';
