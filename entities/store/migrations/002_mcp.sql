-- A connection is named as its actor is. It belongs to a shared server or to an Entity, and goes with it.

-- The headers and environment of a server that was registered through the bridge.
CREATE TABLE mcp_secrets (
    server TEXT PRIMARY KEY REFERENCES servers ON DELETE CASCADE,
    sealed TEXT NOT NULL
);

-- What a server last offered, and how the last attempt to reach it went.
CREATE TABLE mcp_listings (
    connection TEXT PRIMARY KEY,
    server TEXT REFERENCES servers ON DELETE CASCADE,
    entity TEXT REFERENCES entities ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,  -- of the settings that this row is about
    tools TEXT,  -- JSON; NULL until the server has answered
    digest TEXT,  -- of `tools`
    error TEXT,  -- JSON
    retry_at DOUBLE PRECISION NOT NULL DEFAULT 0
);

-- OAuth tokens, client registrations and sign-ins under way.
CREATE TABLE mcp_oauth (
    connection TEXT NOT NULL,
    key TEXT NOT NULL,
    server TEXT REFERENCES servers ON DELETE CASCADE,
    entity TEXT REFERENCES entities ON DELETE CASCADE,
    sealed TEXT NOT NULL,
    expires_at DOUBLE PRECISION,
    PRIMARY KEY (connection, key)
);
CREATE INDEX mcp_oauth_by_key ON mcp_oauth (key);
