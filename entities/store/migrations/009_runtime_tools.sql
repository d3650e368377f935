-- The files of tools that an Entity has loaded. Its source is kept here, so what runs is what was approved.
CREATE TABLE runtime_tools (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entity, name)
);
