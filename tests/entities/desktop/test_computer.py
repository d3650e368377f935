"""Against a real window, xev's, on an Xvfb of the test's own."""

import os
import re
import subprocess
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from tests.support.programs import need
from tests.support.stage import eventually

UNASKED = {"computer": {"enabled": True, "require_approval": False}}


class Window:
    """White, 400 by 300, at (100, 50) of a black screen."""

    def __init__(self, display, log):
        self.display, self._log, self._seen = display, log, 0

    def forget(self):
        self._seen = len(self._log.read_bytes())

    def events(self, pattern):
        return re.findall(pattern, self._log.read_bytes()[self._seen :].decode(errors="replace"))

    def buttons(self):
        found = self.events(r"Button(\w+) event.*\n.*root:\((\d+),(\d+)\).*\n.*button (\d+)")
        return [(kind, int(x), int(y), int(button)) for kind, x, y, button in found]

    def typed(self):
        found = self.events(r"KeyPress event(?:.+\n)+? +XLookupString gives \d+ bytes: \(([0-9a-f ]+)\)")
        return bytes.fromhex(" ".join(found)).decode()


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    log, xev = tmp_path_factory.mktemp("xev") / "log", need("xev")
    # Left to choose, Xvfb could take over the socket of a display in another network namespace.
    number = 1000 + os.getpid() % 20_000
    argv = [need("Xvfb"), f":{number}", "-displayfd", "1", "-screen", "0", "2560x1440x24", "-noreset"]
    with (
        subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
        log.open("wb") as out,
    ):
        try:
            env = {"DISPLAY": f":{int(server.stdout.readline())}", "LC_ALL": "C.UTF-8"}
            with subprocess.Popen([xev, "-geometry", "400x300+100+50"], stdout=out, env=env) as program:
                yield Window(env["DISPLAY"], log)
                program.terminate()
        finally:
            server.terminate()


@pytest.fixture
async def window(screen):
    screen._seen = 0
    await eventually(lambda: screen.events("Expose event"))
    screen.forget()
    return screen


async def test_looking_is_free_and_acting_waits_for_approval(stage, desk, window):
    tools = await desk.executor(DISPLAY=window.display)
    await stage.declare(grants=["computer"], tools=tools)
    assert "no tool named" in await desk.error("use_computer", action="screenshot")
    await stage.declare(capabilities={"computer": {"enabled": True}}, tools=tools)

    shot = await stage.use("use_computer", action="screenshot")
    assert desk.read(shot) == {
        "image_size": [1280, 720],
        "to_click": "x = 0 + 2 * image_x, y = 0 + 2 * image_y",
    }
    image = Image.open(BytesIO(b64decode(shot["images"][0]["data"])))
    assert (image.getpixel((150, 100)), image.getpixel((300, 100))) == ((255, 255, 255), (0, 0, 0))
    assert shot["images"][0]["data"] in str(stage.model.requests[-1])

    await desk.decide(await desk.ask("use_computer", action="right_click", x=310, y=210), "deny")
    clicked = await desk.decide(await desk.ask("use_computer", action="click", x=300, y=200))
    assert desk.read(clicked) == {"x": 300, "y": 200}
    await eventually(lambda: len(window.buttons()) >= 2)
    assert window.buttons() == [("Press", 300, 200, 1), ("Release", 300, 200, 1)]


async def test_the_mouse_and_the_keyboard_reach_the_window(stage, desk, window, environ):
    environ["DISPLAY"] = window.display
    await stage.declare(capabilities=UNASKED, tools={"execution": {"allow_local": True}})

    await desk.ok("use_computer", action="double_click", x=300, y=200)
    await desk.ok("use_computer", action="scroll", direction="up", clicks=1)
    await desk.ok("use_computer", action="drag", x=200, y=150, to_x=400, to_y=250, button="right", duration=0)
    await eventually(lambda: len(window.buttons()) >= 8)
    assert [press[1:] for press in window.buttons()[:6:2]] == [(300, 200, 1), (300, 200, 1), (300, 200, 4)]
    assert window.buttons()[6:] == [("Press", 200, 150, 3), ("Release", 400, 250, 3)]

    await desk.ok("use_computer", action="move_mouse", x=900, y=900, duration=0)
    await desk.ok("use_computer", action="switch_app", app_name="event tester")
    await desk.ok("use_computer", action="key_press", key="CapsLock")
    await desk.ok("use_computer", action="type", text='Hi <a|b> "$x" é Ж 日本\r\n')
    await desk.ok("use_computer", action="hotkey", keys=["Control", "a"])
    await eventually(lambda: window.typed().endswith("\x01"))
    assert window.typed() == 'Hi <a|b> "$x" é Ж 日本\r\x01'

    part = await desk.ok("use_computer", action="screenshot", region=[100, 50, 40, 30])
    assert part == {"image_size": [40, 30], "to_click": "x = 100 + 1 * image_x, y = 50 + 1 * image_y"}


async def test_what_cannot_be_done_is_named(stage, desk, window):
    await stage.declare(capabilities=UNASKED, tools=await desk.executor(DISPLAY=window.display))
    for arguments, named in [
        ({"action": "click", "x": 5}, "both x and y"),
        ({"action": "drag", "to_x": 5}, "drag needs to_y"),
        ({"action": "type", "text": "a" * 200, "interval": 2}, "over 300 s"),
        ({"action": "click", "x": 2560, "y": 5}, "on no screen"),
        ({"action": "move_mouse", "x": 0, "y": 0}, "very corner"),
        ({"action": "hotkey", "keys": ["ctrl", "nope"]}, "no key 'nope'"),
        ({"action": "screenshot", "region": [2500, 0, 100, 100]}, "must lie within"),
        ({"action": "switch_app", "app_name": "absent"}, "Event Tester"),
        ({"action": "minimize_all"}, "window manager"),
    ]:
        assert named in await desk.error("use_computer", **arguments)
    assert not window.events("(Key|Button)Press")

    await stage.declare(capabilities=UNASKED, tools={"execution": {"allow_local": True}})
    assert "has no DISPLAY" in await desk.error("use_computer", action="screen_size")
