-- Which Entity a bot fronts in which chat. Derived from the declarations whenever they change.
CREATE TABLE presences (
    surface TEXT NOT NULL,
    chat TEXT NOT NULL,  -- CHAT, CHAT/TOPIC, or '' for all others
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    platform TEXT NOT NULL,  -- JSON: the entry of presence.platforms
    base_url TEXT NOT NULL,
    hears_all INTEGER NOT NULL,
    PRIMARY KEY (surface, chat)
);
CREATE INDEX presences_by_entity ON presences (entity, surface);

-- What a bot has yet to send. A row is deleted once its last part is sent.
CREATE TABLE outbox (
    number SERIAL KEY,
    surface TEXT NOT NULL,
    address TEXT NOT NULL,
    entity TEXT REFERENCES entities ON DELETE CASCADE,  -- NULL for the bot's own words
    body TEXT NOT NULL,  -- JSON
    parts_sent INTEGER NOT NULL DEFAULT 0,
    posted_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX outbox_in_order ON outbox (surface, address, number);
CREATE INDEX outbox_by_entity ON outbox (entity);

-- The chats in which an Entity has been spoken to.
CREATE TABLE contacts (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    surface TEXT NOT NULL,
    address TEXT NOT NULL,
    name TEXT NOT NULL,
    last_message BIGINT NOT NULL,  -- the platform's id
    heard_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (entity, surface, address)
);
CREATE INDEX contacts_by_surface ON contacts (surface, heard_at);

-- Updates that a bot has acted on, for as long as the platform might deliver them again.
CREATE TABLE updates (
    surface TEXT NOT NULL,
    id TEXT NOT NULL,
    taken_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (surface, id)
);

-- Those who were turned away, and told their id.
CREATE TABLE strangers (
    surface TEXT NOT NULL,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    told_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (surface, person)
);

-- What each bot last reported of itself.
CREATE TABLE bots (
    surface TEXT PRIMARY KEY REFERENCES surfaces ON DELETE CASCADE,
    username TEXT,
    heard_at DOUBLE PRECISION,  -- when the platform last answered a poll or a heartbeat
    problem TEXT,
    undelivered TEXT  -- why a reply was last given up
);
