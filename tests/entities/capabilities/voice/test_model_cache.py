import shutil

import pytest

from entities.base.errors import UserError
from entities.capabilities.voice.catalog import pick
from entities.capabilities.voice.model_cache import ModelCache
from entities.capabilities.voice.settings import DEFAULT_VOICE, VOICE_NAME


@pytest.fixture
def voices(environ):
    return ModelCache(environ).voices()


@pytest.mark.parametrize(
    ("edge", "start"),
    [
        ("en-GB-SoniaNeural", DEFAULT_VOICE),
        ("de-DE-KatjaNeural", "de_DE-"),
        ("de-AT-IngridNeural", "de_DE-"),
        ("pt-PT-RaquelNeural", "pt_PT-"),
        ("pt-br-ThalitaMultilingualNeural", "pt_BR-"),
        ("iu-Latn-CA-SiqiniqNeural", DEFAULT_VOICE),
    ],
)
def test_an_edge_voice_becomes_one_of_its_language(voices, edge, start):
    voice_id = pick(voices, edge).voice_id
    assert voice_id.startswith(start) and voice_id.endswith("-medium")


def test_every_voice_of_the_catalog_can_be_named_and_found(voices):
    assert [voice.voice_id for voice in voices if not VOICE_NAME.fullmatch(voice.voice_id)] == []
    for query in ("German", "deutsch", "de-DE"):
        assert "de_DE-thorsten-medium" in (found := [one.voice_id for one in voices if one.matches(query)])
        assert DEFAULT_VOICE not in found


def test_whisper_is_found_in_a_folder_or_in_any_revision_of_the_cache(person, tmp_path):
    model_cache = ModelCache({"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    revisions = tmp_path / ".cache/huggingface/hub/models--some--whisper/snapshots"
    (revisions / "newer").mkdir(parents=True)
    shutil.copy(person.whisper / "config.json", revisions / "newer")
    for link in (revisions / "older", tmp_path / "mine"):
        link.symlink_to(person.whisper)
    for name in ("some/whisper", "mine", "~/mine"):
        assert model_cache.whisper(name, tmp_path).samefile(person.whisper)


@pytest.mark.parametrize(
    ("name", "why"), [("models/typo", "no folder"), ("base", "no folder"), ("models", "not a Whisper model")]
)
def test_a_wrong_folder_is_named_and_not_sent_to_the_hub(environ, tmp_path, name, why):
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match=why):
        ModelCache(environ).whisper(name, tmp_path)
