-- Blender projects. A revision's files are in the Entity's folder, and count only once their row is here.
CREATE TABLE blender_projects (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,  -- ready, working, stopping, stopped or failed
    run TEXT,  -- the latest run, and the activation that it lives and dies with
    actor TEXT,
    epoch BIGINT,
    outcome TEXT NOT NULL,  -- JSON: how that run ended
    shown INTEGER,  -- the revision last put in the world
    PRIMARY KEY (entity, id)
);

CREATE TABLE blender_revisions (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    project TEXT NOT NULL,
    number INTEGER NOT NULL,
    folder TEXT NOT NULL,
    published INTEGER NOT NULL,
    bytes BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    request_id TEXT,
    request_digest TEXT,
    PRIMARY KEY (entity, project, number),
    FOREIGN KEY (entity, project) REFERENCES blender_projects ON DELETE CASCADE
);
