"""Against a real session bus and the real notify-send. The test is the notification server."""

import json
import os
import subprocess
import sys

import pytest

from populace.testing import calls


async def test_a_notification_reaches_the_executors_bus_as_text(stage, desk, bus, shown):
    await stage.declare(grants=["notify"], tools=await desk.executor(DBUS_SESSION_BUS_ADDRESS=bus))
    assert await desk.ok(
        "notify",
        title="--wait",
        subtitle="Büro",
        message=r"<b>a & b</b> in C:\new $(id) 🙂",
        url="https://example.com/?a=1&b=2",
        sound="complete",
        severity="error",
    ) == {"delivered": ["native"]}
    body = "Büro\n&lt;b&gt;a &amp; b&lt;/b&gt; in C:\\new $(id) 🙂\nhttps://example.com/?a=1&amp;b=2"
    wanted = {"app": "populace", "title": "--wait", "body": body, "urgency": 2, "sound-name": "complete"}
    assert wanted.items() <= shown[0].items()

    result = await stage.api(
        "POST", "/api/entities/ada/calls", {"tool": "notify", "arguments": {"message": "hi"}}
    )
    assert not result["is_error"] and (shown[1]["title"], shown[1]["urgency"]) == ("Ada", 1)

    stage.will(calls("notify", message="from a guest"))
    await stage.send(person="guest", wait=0)
    assert "not an Operator" in (await stage.question())["reason"]
    assert len(shown) == 2


async def test_auto_falls_back_to_the_conversation_and_says_why(stage, desk, bus, environ):
    environ["DBUS_SESSION_BUS_ADDRESS"] = bus  # where no server shows notifications
    await stage.declare(grants=["notify"], tools={"execution": {"allow_local": True}})
    answer = await desk.ok("notify", title="Build", message="It passed")
    assert answer["delivered"] == ["tui"] and "ServiceUnknown" in answer["failed"]["native"]
    assert "in a desktop session" in answer["failed"]["native"]
    assert (await stage.events("said"))[-1]["text"] == "Build\nIt passed"

    await stage.declare(grants=["notify"], capabilities={"notify": {"method": "native"}})
    assert "no desktop to act on" in await desk.error("notify", message="a")
    await stage.declare(grants=["notify"], tools=await desk.executor(confined=True))
    assert "--unconfined" in await desk.error("notify", message="b", method="native")
    assert "Invalid arguments" in await desk.error("notify", message="c", sound="../../etc/x")


async def test_speech_takes_its_text_as_input_and_a_missing_player_is_named(stage, desk, tmp_path):
    speaker = tmp_path / "espeak-ng"
    speaker.write_text(f'#!/bin/sh\n{{ echo "$@"; /bin/cat; }} > {tmp_path}/spoken\n')
    speaker.chmod(0o755)
    await stage.declare(grants=["notify"], tools=await desk.executor(PATH=str(tmp_path)))
    await desk.ok("notify", message="-w x [[h@loU]]", method="speak", voice="en-gb")
    assert (tmp_path / "spoken").read_text() == "-v en-gb --stdin\n-w x [ [ h@loU]]"
    assert "Install gnome-session-canberra" in await desk.error("notify", message="a", method="sound")


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac would beep")
def test_the_bell_rings_in_the_terminal_that_started_the_host():
    ours, theirs = os.openpty()
    host = (
        "import os, subprocess, sys; os.setsid(); os.open(sys.argv[1], os.O_RDWR); "
        "subprocess.run([sys.executable, '-c', "
        "'from entities.capabilities.desktop.host.main import main; main()', 'alerts'], "
        "start_new_session=True)"
    )
    argv = [sys.executable, "-c", host, os.ttyname(theirs)]
    ended = subprocess.run(argv, input=b'{"methods": ["bell"]}', capture_output=True)
    assert json.loads(ended.stdout) == {"value": {"bell": None}}
    assert os.read(ours, 10) == b"\a"
    os.close(ours)
    os.close(theirs)
