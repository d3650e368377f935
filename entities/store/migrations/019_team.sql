-- A person with a role is one whom an Operator made, by name or with a token. `name` is what they say of themselves.
ALTER TABLE people ADD COLUMN role TEXT;
ALTER TABLE people ADD COLUMN label TEXT;  -- the name that an Operator gave, which they can't change
ALTER TABLE people ADD COLUMN approves TEXT NOT NULL DEFAULT '[]';  -- JSON: patterns of Entities

INSERT INTO people (id, role, label) SELECT 'token:' || id, role, name FROM tokens WHERE 1 = 1
ON CONFLICT (id) DO UPDATE SET role = excluded.role, label = excluded.label;
INSERT INTO people (id, role, label) VALUES ('token:operator', 'operator', 'Operator')
ON CONFLICT (id) DO UPDATE SET role = excluded.role, label = excluded.label;

-- The tokens and chat accounts that stand for a person with another id. A row outlasts its token.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE
);
CREATE INDEX accounts_by_person ON accounts (person);

-- It refers to nothing, so that it outlasts what it is about.
CREATE TABLE audit (
    number SERIAL KEY,
    at DOUBLE PRECISION NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    entity TEXT,
    was TEXT,  -- JSON, with secrets masked
    now TEXT  -- the same
);
CREATE INDEX audit_by_subject ON audit (subject, number);
CREATE INDEX audit_by_entity ON audit (entity, number) WHERE entity IS NOT NULL;
