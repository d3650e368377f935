-- The voice that an Entity chose with set_tts_voice.
CREATE TABLE voices (
    entity TEXT NOT NULL PRIMARY KEY REFERENCES entities ON DELETE CASCADE,
    voice_id TEXT NOT NULL,
    in_place_of TEXT NOT NULL  -- JSON: what tools.voice.voice_id was at the time
);
