INSERT INTO revisions (entity, number, declaration, grants, players_words)
SELECT id, 1, declaration, COALESCE((SELECT string_agg(name, chr(10)) FROM grants WHERE entity = id), ''), players_words
FROM entities;
