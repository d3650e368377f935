"""Which voice an Entity speaks in: the one it chose, for as long as its file names the same one as then."""

from entities.capabilities.voice.settings import DEFAULT_VOICE, VOICE_NAME, VoiceSettings
from entities.interface import Declaration, Tx, to_json


def current(tx: Tx, entity: Declaration) -> str:
    sql = "SELECT voice_id FROM voices WHERE entity = ? AND in_place_of = ?"
    chosen = tx.value(sql, entity.id, to_json(_declared(entity))) or ""
    return chosen if VOICE_NAME.fullmatch(chosen) else _declared(entity)  # an imported row could hold a path


def choose(tx: Tx, entity: Declaration, voice_id: str) -> None:
    tx.run("DELETE FROM voices WHERE entity = ?", entity.id)
    sql = "INSERT INTO voices (entity, voice_id, in_place_of) VALUES (?, ?, ?)"
    tx.run(sql, entity.id, voice_id, to_json(_declared(entity)))


def _declared(entity: Declaration) -> str:
    return (entity.section(VoiceSettings).voice_id or "").strip() or DEFAULT_VOICE
