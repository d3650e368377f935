-- The message in each chat that shows a reply while it is being written. The finished reply replaces it.
CREATE TABLE chat_drafts (
    surface TEXT NOT NULL,
    address TEXT NOT NULL,
    message TEXT NOT NULL,  -- the platform's id
    PRIMARY KEY (surface, address)
);
