import asyncio
import shutil
import subprocess
import sys
from base64 import b64encode

import pytest

from entities.capabilities.voice.actor import NAME
from entities.capabilities.voice.settings import DEFAULT_VOICE
from populace.testing import calls, eventually
from tests.support.speech import OTHER_VOICE, SPEAKING, WHISPER, mostly

QUESTION = "Please tell me what the weather will be like tomorrow morning."
ANSWER = "It will be **cold and windy**, so remember to take a warm coat."


async def declare(stage, **settings):
    await stage.declare(grants=["voice"], tools={"voice": {"transcription_model": WHISPER} | settings})


async def send_note(stage, data=b"no audio", **fields):
    """Return what the model was given of it."""
    note = {"name": "note.ogg", "data": b64encode(data).decode(), "voice_seconds": 1}
    assert (await stage.send("", files=[note], **fields))["status"] == "done"
    return (await stage.events("message"))[-1]["files"][0]["text"]


async def notes(stage):
    found = []
    for event in await stage.events("said"):
        for file in event["files"]:
            assert file["media_type"] == "audio/ogg" and file["voice_seconds"] > 0
            path = f"/api/entities/ada/events/{event['seq']}/files/{file['id']}"
            found.append((await stage.http.get(path)).content)
    return found


async def test_spoken_input_comes_back_as_a_spoken_answer(stage, person):
    await declare(stage, voice_id="en-US-AriaNeural")  # as ngram's files have it
    stage.will(ANSWER, "In writing.")
    await send_note(stage, person.say(QUESTION))
    read = stage.model.requests[0]["messages"][-1]["content"]
    assert "[Voice note]" in read and mostly(read, QUESTION)
    assert [event["type"] for event in await stage.events()] == ["message", "assistant", "said", "turn_ended"]
    assert (await stage.events("turn_ended"))[0]["reply"] == ANSWER

    await stage.send("And in writing?")
    (ogg,) = await notes(stage)
    assert ogg.startswith(b"OggS") and b"OpusHead" in ogg[:100]
    heard = person.hear(ogg)
    assert mostly(heard, ANSWER) and not mostly(heard, QUESTION) and "asterisk" not in heard


async def test_each_way_of_answering_gives_one_note(stage):
    await declare(stage)
    stage.will(calls("speak", text="Hello."), "I said hello.")
    assert "could not be transcribed" in (text := await send_note(stage)) and "damaged" in text
    assert len(await notes(stage)) == 1

    stage.will(calls("say", message="Goodbye."), calls("end_turn"))
    await send_note(stage)
    assert len(await notes(stage)) == 2

    stage.will(calls("end_turn"))
    await send_note(stage)
    await declare(stage, answer_aloud=False)
    await send_note(stage)
    assert len(await stage.events("said")) == 3


async def test_a_long_note_and_a_long_answer_are_cut_and_say_so(stage, person, monkeypatch):
    monkeypatch.setattr("entities.capabilities.voice.tools.voice.MAX_SPOKEN_CHARS", 20)
    await declare(stage, max_seconds=3, language="EN-us")
    stage.will(ANSWER * 10)
    text = await send_note(stage, person.say(f"{QUESTION} After that, we can talk about the elephant."))
    assert text.endswith("[Only its first 3 seconds were transcribed.]") and "elephant" not in text
    (said,) = await stage.events("said")
    assert "only the start" in said["text"] and said["files"][0]["voice_seconds"] < 5


@pytest.mark.parametrize("declared", [{}, SPEAKING | {"tools": {"voice": {"enabled": False}}}])
async def test_without_the_family_no_model_is_started(stage, declared):
    await stage.declare(**declared)
    assert await send_note(stage) is None
    assert NAME not in stage.fleet.live and not await stage.events("said")


async def test_a_grant_taken_in_mid_turn_leaves_the_answer_unspoken(stage):
    async def revoke(_):
        await stage.site.store.write(lambda tx: tx.run("DELETE FROM grants"))
        return "Hello."

    await declare(stage)
    stage.will(revoke)
    await send_note(stage)
    assert not await stage.events("said")


async def test_missing_models_lose_neither_the_note_nor_the_answer(stage):
    await declare(stage, transcription_model="someone/absent", voice_id="./gone.onnx")
    stage.will("Pardon?")
    assert "someone/absent can't be downloaded" in await send_note(stage)
    assert (await stage.events("turn_ended"))[0]["reply"] == "Pardon?"
    (said,) = await stage.events("said")
    assert "tools.voice.voice_id: there is no file" in said["text"] and not said["files"]


async def test_a_missing_extra_is_named(stage, monkeypatch):
    monkeypatch.setattr("entities.base.extras.find_spec", lambda name: None)
    await declare(stage)
    assert "piper-tts" in await send_note(stage)
    assert "piper-tts" in (await stage.use("speak", text="Hello."))["text"]


@pytest.mark.on_both_stores
async def test_a_chosen_voice_outlasts_a_crash_but_not_a_new_setting(stage):
    async def current():
        return (await stage.use_json("list_tts_voices", query="john english"))["current"]

    await declare(stage)
    assert await current() == DEFAULT_VOICE
    for name, why in (("en_US-jon-medium", f"Did you mean {OTHER_VOICE}"), ("../x.onnx", "list_tts_voices")):
        assert why in (await stage.use("set_tts_voice", voice_id=name))["text"]
    assert not (await stage.use("set_tts_voice", voice_id=OTHER_VOICE.upper()))["is_error"]
    assert "downloaded" in (await stage.use("set_tts_voice", voice_id="de_DE-thorsten-medium"))["text"]
    await stage.fleet.kill("entity/ada")
    assert await current() == OTHER_VOICE
    await declare(stage, voice_id="en_GB-cori-high")
    assert await current() == "en_GB-cori-high"


async def test_the_chosen_voice_is_the_one_that_speaks(stage):
    await declare(stage, voice_id="./gone.onnx")
    assert (await stage.use("speak", text="Hello."))["is_error"]
    assert not (await stage.use("speak", text="Hello.", voice_id=OTHER_VOICE))["is_error"]
    await stage.use("set_tts_voice", voice_id=OTHER_VOICE)
    assert not (await stage.use("speak", text="Hello."))["is_error"]
    assert "no words" in (await stage.use("speak", text="🙂 ..."))["text"]
    assert len(await notes(stage)) == 2


async def test_a_guest_changes_the_voice_only_with_approval(stage):
    await declare(stage)
    stage.will(calls("set_tts_voice", voice_id=OTHER_VOICE))
    await stage.send(person="gus", wait=0)
    assert "guest" in (await stage.question())["reason"]


async def test_speech_outlasts_a_crash_of_its_actor(stage, person, tmp_path, monkeypatch):
    monkeypatch.setattr("entities.runtime.live_actors.RESTART_WAITS_SECONDS", (0,))
    shutil.copy(f"{person.voice}.json", tmp_path / "mine.onnx.json")
    (tmp_path / "mine.onnx").symlink_to(person.voice)
    await declare(stage, voice_id=str(tmp_path / "mine.onnx"))
    speaking = asyncio.ensure_future(stage.use("speak", text="Hello."))
    await eventually(lambda: NAME in stage.fleet.live and stage.fleet.live[NAME]._requests)
    await stage.fleet.kill(NAME)
    assert not (await speaking)["is_error"]
    assert len(await notes(stage)) == 1


def test_an_entity_and_a_surface_import_no_speech_library():
    code = "import sys, entities.capabilities.voice.tools.voice, surfaces.uploads; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "entities.capabilities.voice.actor" in loaded
    assert not loaded & {"piper", "faster_whisper", "onnxruntime", "av", "numpy", "huggingface_hub"}
