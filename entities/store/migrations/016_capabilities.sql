-- Each capability that the fleet has had, so that its grants, settings and tables outlast its absence.
CREATE TABLE capabilities (
    name TEXT PRIMARY KEY,
    migration INTEGER NOT NULL DEFAULT 0,  -- the last of its own that was applied
    grants TEXT NOT NULL DEFAULT '[]',
    settings TEXT NOT NULL DEFAULT '[]'
);
