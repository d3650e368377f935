"""Piper's list of voices, and which of them a name means."""

import json
import re
from dataclasses import dataclass
from difflib import get_close_matches

from entities.capabilities.voice.settings import DEFAULT_VOICE, VoiceError

_EDGE_NAME = re.compile(
    r"(?P<language>[a-z]{2,3})(-[a-z]{4})?-(?P<region>[a-z]{2})-[\w-]+Neural", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Listed:
    voice_id: str
    language: str
    file: str
    megabytes: int

    def matches(self, query: str) -> bool:
        """Each word of the query begins a word of its name or language, so `de` is not found in Sweden."""
        words = _words(f"{self.voice_id} {self.language}")
        return all(any(word.startswith(wanted) for word in words) for wanted in _words(query))


def parse(voices_json: bytes) -> list[Listed]:
    listed = []
    for voice_id, about in sorted(json.loads(voices_json).items()):
        language = "{name_english} ({name_native}), {country_english}".format_map(about["language"])
        for file, facts in about["files"].items():
            if file.endswith(".onnx"):
                listed.append(Listed(voice_id, language, file, round(facts["size_bytes"] / 1e6)))
    return listed


def pick(voices: list[Listed], name: str) -> Listed:
    by_name = {voice.voice_id.lower(): voice for voice in voices}
    if found := by_name.get(_in_place_of_edge(voices, name).lower()):
        return found
    near = [by_name[close].voice_id for close in get_close_matches(name[:100].lower(), by_name)]
    hint = f"Did you mean {' or '.join(near)}?" if near else "list_tts_voices lists them."
    raise VoiceError(f"Piper has no voice named {name[:100]!a}. {hint}")


def _in_place_of_edge(voices: list[Listed], name: str) -> str:
    """Files written for ngram name one of Edge's voices, such as de-DE-KatjaNeural. Its language is kept."""
    if not (edge := _EDGE_NAME.fullmatch(name)):
        return name
    language, region = edge["language"].lower(), edge["region"].upper()
    ids = [voice.voice_id for voice in voices if voice.voice_id.startswith(f"{language}_")]
    if language == "en" or not ids:
        return DEFAULT_VOICE
    return max(ids, key=lambda id: (id.startswith(f"{language}_{region}-"), id.endswith("-medium")))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
