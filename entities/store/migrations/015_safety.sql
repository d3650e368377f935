-- The file as it was last applied, as JSON. What differs from it in `declaration` was saved through the bridge.
ALTER TABLE entities ADD COLUMN applied TEXT;
-- The texts in `declaration` that a Player wrote, as a JSON list.
ALTER TABLE entities ADD COLUMN players_words TEXT NOT NULL DEFAULT '[]';

-- Relative paths once started where the command ran. While this is set, `apply` moves no Entity's `base_dir`.
ALTER TABLE fleet ADD COLUMN keeps_folders INTEGER NOT NULL DEFAULT 0;
UPDATE fleet SET keeps_folders = 1 WHERE EXISTS (SELECT 1 FROM entities WHERE source = 'file');

-- On /v1 this token's people have the names that they have under the fleet's own token.
ALTER TABLE tokens ADD COLUMN shares_people INTEGER NOT NULL DEFAULT 0;
UPDATE tokens SET shares_people = 1 WHERE role = 'operator';

-- How often stored events were changed, which only forgetting does.
ALTER TABLE actors ADD COLUMN rewrites BIGINT NOT NULL DEFAULT 0;

-- Whose a part of a world is: a person, a room, or '' for everyone. What has no known maker is the Operator's.
ALTER TABLE world_parts ADD COLUMN owner TEXT NOT NULL DEFAULT 'token:operator';
ALTER TABLE world_steps ADD COLUMN owner TEXT NOT NULL DEFAULT 'token:operator';
ALTER TABLE world_events ADD COLUMN owner TEXT NOT NULL DEFAULT 'token:operator';

-- The replies given on /v1 in conversations that the client did not name, as digests.
CREATE TABLE chat_replies (
    entity TEXT NOT NULL REFERENCES entities ON DELETE CASCADE,
    owner TEXT NOT NULL,
    exchange TEXT NOT NULL,  -- of the reply and the message before it
    conversation TEXT NOT NULL,
    transcript TEXT NOT NULL,  -- of all that was said up to there
    continued INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (entity, owner, exchange, conversation, transcript)
);

-- Tokens used under the daily caps.
CREATE TABLE daily_use (
    day INTEGER NOT NULL,
    account TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    PRIMARY KEY (day, account)
);
