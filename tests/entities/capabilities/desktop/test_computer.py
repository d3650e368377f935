"""Against a real window, xev's, on an Xvfb of the test's own."""

from base64 import b64decode
from io import BytesIO

from PIL import Image

from populace.testing import eventually

UNASKED = {"computer": {"enabled": True, "require_approval": False}}


async def test_looking_is_free_and_acting_waits_for_approval(stage, desk, window):
    tools = await desk.executor(DISPLAY=window.display)
    await stage.declare(grants=["computer"], tools=tools)
    assert "no tool named" in await desk.error("use_computer", action="screenshot")
    await stage.declare(grants=["computer"], capabilities={"computer": {"enabled": True}}, tools=tools)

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
    await stage.declare(grants=["computer"], capabilities=UNASKED, tools={"execution": {"allow_local": True}})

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
    await stage.declare(
        grants=["computer"], capabilities=UNASKED, tools=await desk.executor(DISPLAY=window.display)
    )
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

    await stage.declare(grants=["computer"], capabilities=UNASKED, tools={"execution": {"allow_local": True}})
    assert "has no DISPLAY" in await desk.error("use_computer", action="screen_size")
