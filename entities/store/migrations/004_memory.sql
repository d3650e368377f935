-- Numbers count up for each Entity and are never used twice, since its conversations quote them.
CREATE TABLE memories (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    number BIGINT NOT NULL,
    text TEXT,  -- NULL once it is forgotten
    owner TEXT NOT NULL,  -- of the conversation in which it was saved
    person TEXT NOT NULL,  -- who spoke in that turn
    shared INTEGER NOT NULL,
    saved_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (entity, number)
);

-- The search index of memories and past conversations: see entities/capabilities/memory/index.py.
CREATE TABLE search_terms (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    term BIGINT NOT NULL,  -- a hash
    block INTEGER NOT NULL,
    bits BYTES NOT NULL,
    PRIMARY KEY (entity, term, block)
);

-- How far the Entity's log has been indexed.
CREATE TABLE search_progress (
    entity TEXT NOT NULL PRIMARY KEY REFERENCES entities ON DELETE CASCADE,
    seq BIGINT NOT NULL
);

-- Turns that told a memory which was then forgotten. Search leaves them out.
CREATE TABLE forgotten_turns (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    turn TEXT NOT NULL,
    PRIMARY KEY (entity, owner, turn)
);

CREATE TABLE memory_vectors (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    number BIGINT NOT NULL,
    model TEXT NOT NULL,
    signs BYTES NOT NULL,  -- one bit for each dimension
    vector BYTES NOT NULL,  -- one signed byte for each
    PRIMARY KEY (entity, number)
);

CREATE TABLE knowledge (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    section TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (entity, section)
);
