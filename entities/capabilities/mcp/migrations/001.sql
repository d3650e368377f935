-- 1 once the server has put a question to a person. From then on, its Entities have a tool to answer with.
ALTER TABLE mcp_listings ADD COLUMN asks INTEGER NOT NULL DEFAULT 0;
