"""The viewer, in a real Chromium with software WebGL."""

import json
from asyncio import gather
from typing import get_args

import pytest
from playwright.async_api import expect

from entities.capabilities.spatial.world.parts import Emotion, Gesture, Preset
from populace.testing import eventually
from tests.support.world import create, open_world

FIXED = {"mode": "fixed"}
CHART = json.dumps({"type": "line", "labels": ["a", "b"], "series": [{"name": "n", "values": [-1, 2]}]})
WINDMILL = [
    create("tower", [1.2, 0.6, 0], geometry={"shape": "cone", "size": [0.5, 1.2, 0.5]}, physics=FIXED),
    create("rotor", [1.2, 1.1, 0.3], kind="group", physics={}),
    create("sail", parent="rotor", geometry={"size": [1.2, 0.2, 0.03]}, material={"color": "#ff0000"}),
    {
        "op": "joint.create",
        "joint": {"id": "axle", "type": "hinge", "a": "tower", "b": "rotor"}
        | {"anchorA": [0, 0.5, 0.3], "axis": [0, 0, 1]},
    },
]
SPIN = """
function tick(dt) {
  world.motor("axle", params.speed);
  state.seconds = (state.seconds ?? 0) + dt;
}"""
# The avatar says this, and no more, for the rest of the test.
BLUE_BUBBLE = """((isReply) => {
  delete viewer.avatar.say;
  viewer.avatar.rest();
  viewer.avatar.say("W".repeat(120), isReply);
  viewer.avatar.say = () => {};
  viewer.avatar.step(0, () => null);
  const bubble = viewer.avatar.node.children.find((part) => part.userData.saying);
  bubble.userData.saying.left = 1e9;
  bubble.material.color.set("#0000ff");
})"""
# For each name, how far the figure's parts get from where they rest.
REHEARSAL = """(({ gestures, emotions }) => {
  const fresh = () => new viewer.avatar.constructor({ id: "x" });
  const play = (avatar, steps) => Array.from({ length: steps }, () => {
    avatar.step(0.05, () => viewer.camera.position.clone());
    const points = [];
    avatar.node.traverse((part) => points.push(part.getWorldPosition(part.position.clone())));
    return points;
  });
  const rest = play(fresh(), 20);
  const reach = (name) => {
    const avatar = fresh();
    avatar.gesture(name);
    return Math.max(...play(avatar, 20).flatMap((points, t) => points.map((it, n) => it.distanceTo(rest[t][n]))));
  };
  const face = (emotion) => {
    const { figure } = fresh();
    figure.express(emotion, 0.6, { isBlinking: false, voice: 0 });
    return figure.screen.material.map.image.toDataURL();
  };
  return [gestures.map(reach), new Set(emotions.map(face)).size];
})"""


async def test_an_entity_walks_waves_builds_programs_and_sees_its_work(stage, world, visitor):
    viewer = await world.view(await visitor())
    assert await stage.use_json("ar_move_to", target="left", speed="fast") == (
        {"applied": True, "revision": 0, "shown": True, "viewers": 1}
    )
    await viewer.until("Math.abs(viewer.avatar.node.position.x + 1.2) < 0.01")
    await viewer.read(
        "viewer.avatar.figure.strike = new Proxy(viewer.avatar.figure.strike, {apply(strike, it, [pose]) {"
        "stage.highest = Math.max(stage.highest ?? 0, pose.rightOut); strike.call(it, pose) }}), 0"
    )
    await stage.use_json("ar_gesture", gesture="wave")
    await viewer.until("stage.highest > 1.5")
    names = json.dumps({"gestures": get_args(Gesture), "emotions": get_args(Emotion)})
    reaches, faces = await viewer.read(f"{REHEARSAL}({names})")
    assert (min(reaches) > 0.1, faces) == (True, len(get_args(Emotion)))

    text = (
        "# Plan\n\n1. A **tower**\n2. <b>sails</b>\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n> so\n\n" + "word " * 900
    )
    svg = '<svg viewBox="0 0 2 1"><rect width="2" height="1" fill="#00f"/></svg>'
    for type, content in {"markdown": text, "chart": CHART, "code": "x = 1", "image": svg}.items():
        shown = await stage.use_json("ar_show_panel", panel_id=type, panel_type=type, content=content)
        assert (shown["shown"], shown.get("problems")) == (True, None)
    (image,) = (await viewer.capture(stage, target="image", views=["front"], isolate=True))["images"]
    assert await viewer.share(image, "blue") > 0.1
    await viewer.page.mouse.click(*await viewer.point_at("markdown"))
    await expect(viewer.page.get_by_role("dialog")).to_contain_text("<b>sails</b>")
    await viewer.visitor.press("Close")
    broken = await stage.use_json("ar_show_panel", panel_id="image", panel_type="image", content="<svg")
    assert "The panel image can't be shown" in broken["problems"]
    await stage.use_json("ar_clear_objects")

    (before,) = (await viewer.capture(stage))["images"]
    assert (await world.apply(*WINDMILL))["shown"]
    assert (await world.install("spin", SPIN, "rotor", params={"speed": 2}))["shown"]
    calls_so_far = len(stage.model.requests)
    rotor = await world.until("rotor", lambda it: abs(it["transform"]["rotation"][2]) > 1)
    assert rotor["transform"]["position"] == pytest.approx([1.2, 1.1, 0.3], abs=0.02)
    await world.until("spin", lambda it: it["state"].get("seconds"), "programs")
    assert len(stage.model.requests) == calls_so_far

    (after,) = (await viewer.capture(stage))["images"]
    assert after["data"] in json.dumps(stage.model.requests[-1])
    assert await viewer.share(before, "red") < 0.0005 < await viewer.share(after, "red")
    front, side = (await viewer.capture(stage, target="rotor", views=["front", "left"]))["images"]
    assert await viewer.share(front, "red") > 2 * await viewer.share(side, "red")
    declined, _ = await gather(stage.use("ar_request_capture"), viewer.visitor.press("Decline"))
    assert ("declined" in declined["text"], declined["images"]) == (True, [])

    for is_reply, is_seen in (("false", True), ("true", False)):
        await viewer.read(f"{BLUE_BUBBLE}({is_reply})")
        (image,) = (await viewer.capture(stage, target="avatar", views=["front"], size=256 + is_seen))[
            "images"
        ]
        assert (await viewer.share(image, "blue") > 0.02) == is_seen

    await world.ask("pause")
    skies = "it => (viewer.surroundings.show({preset: it}), viewer.scene.fog.color.getHex())"
    presets = list(get_args(Preset))
    assert await viewer.read(f"new Set({presets}.map({skies})).size") == len(presets)
    await viewer.page.close()
    await stage.fleet.kill("entity/ada")

    async def unseen():
        return not (await stage.use_json("ar_inspect_surface"))["viewers"]

    await eventually(unseen)
    assert (await world.apply(create("later")))["shown"] is False
    assert [thing["id"] for thing in (await world.stored())["entities"]] == [
        "later",
        "rotor",
        "sail",
        "tower",
    ]


async def test_two_viewers_share_a_scene_and_what_people_do_reaches_the_entity(stage, environ, visitor):
    world = await open_world(stage, environ)
    await world.apply(
        create("go", [-1.2, 1.4, 0], control={"label": "Go"}),
        create("dial", [-1.2, 0.8, 0], control={"type": "slider", "max": 10, "step": 1}, notify=False),
        create("box", [1, 1, 0], grabbable=True),
        create("ball", [2, 2, 0], geometry={"shape": "sphere", "size": 0.2}, physics={"restitution": 0}),
        create("score", [0, 2, 0], text={"content": "-"}),
    )
    source = """function onEvent({ id, value }) {
        world.patch("score", { text: { content: `${id} ${value}` } });
        world.emit("turned", { value });
    }"""
    await world.install("score", source, "dial", "score")
    await stage.api("POST", "/api/entities/ada/sleep")
    guest = await visitor("guest")
    await guest.page.add_init_script("navigator.xr.isSessionSupported = async () => true")
    await guest.page.reload()
    lead, follower = await world.view(await visitor()), await world.view(guest)
    await expect(guest.button("Enter VR")).to_be_visible()
    await expect(lead.visitor.button("Enter VR")).to_have_count(0)
    await follower.until("Math.abs(things.get('ball').node.position.y - 0.1) < 0.01")
    assert not any("rapier" in url for url in guest.requests)

    await guest.page.mouse.click(*await follower.point_at("dial", 0.26))
    await follower.until("things.get('score').data.text.content === 'dial 10'")
    assert (await stage.api("GET", "/api/entities/ada"))["state"] == "asleep"

    await guest.page.mouse.click(*await follower.point_at("go"))
    await guest.sees("heard: [In your world] I pressed “Go” (go).")
    await guest.page.mouse.move(*await follower.point_at("box"))
    await guest.page.mouse.down()
    await guest.page.mouse.move(*await follower.point_at("box", 0.6), steps=2)
    await guest.page.mouse.up()
    await lead.until("things.get('box').node.position.x > 1.4")
    await guest.sees("heard: [In your world] I moved box to")
    events = (await world.ask("events"))["events"]
    assert [event["type"] for event in events] == ["control", "program.emitted", "control", "moved"]
    assert events[1]["data"] == '<untrusted>\n{"value":10}\n</untrusted>'

    await lead.page.close()
    await follower.until("viewer.simulation.isLead")
    assert "No viewer is open that could" in (await stage.use("ar_request_capture"))["text"]
    await world.apply({"op": "body.impulse", "id": "ball", "impulse": [-1, 0, 0]})
    await world.until("ball", lambda it: it["transform"]["position"][0] < 1.9)
    await guest.press("Contents")
    await guest.page.get_by_role("slider").press("Home")
    await world.until("score", lambda it: it["text"]["content"] == "dial 0")


HANGING = {
    "rope": ({"length": 0.5}, 1.5),
    "spring": ({"length": 0.3, "stiffness": 49, "damping": 8}, 1.5),
    "slider": ({"limits": [-0.4, 0]}, 1.6),
    "ball": ({"anchorB": [0, 0.3, 0]}, 1.7),
}


async def test_each_joint_holds_its_weight_and_a_pause_stops_the_fall(stage, world, visitor):
    await world.ask("pause")
    operations = [create("ring", [0, 1, 1], geometry={"shape": "torus", "size": [0.4, 0.1, 0.4]}, physics={})]
    for x, (type, (settings, _)) in enumerate(HANGING.items()):
        operations += [
            create(f"{type}.hook", [x, 2, 0], kind="group", physics=FIXED),
            create(type, [x, 1.7, 0], geometry={"size": 0.1}, physics={}),
            {
                "op": "joint.create",
                "joint": {"id": type, "type": type, "a": f"{type}.hook", "b": type, **settings},
            },
        ]
    await world.apply(*operations)
    viewer = await world.view(await visitor())
    assert (await stage.use_json("ar_speak", text="Watch."))["shown"]
    assert await viewer.read("things.get('ring').node.position.y") == 1
    await world.ask("resume")
    for id, (_, height) in (HANGING | {"ring": (None, 0.05)}).items():
        await world.until(id, lambda it, height=height: abs(it["transform"]["position"][1] - height) < 0.02)


async def test_a_program_has_no_page_or_network_and_is_stopped_when_it_hangs_or_errs(stage, world, visitor):
    await world.apply(create("mine", [1, 1, 0]), create("other", [-1, 1, 0]))
    viewer = await world.view(await visitor())
    source = """
        state.has = ["document", "localStorage", "parent", "Worker"].filter((name) => name in self);
        state.origin = origin;
        const note = (name, work) => work.then(() => (state[name] = "reached"), () => (state[name] = "refused"));
        note("fetch", fetch(params.url, { mode: "no-cors" }));
        note("import", import(params.url));
        function tick() {}"""
    await world.install("look", source, params={"url": f"{stage.url}/console/core/dom.js"})
    look = await world.until("look", lambda it: len(it["state"]) == 4, "programs")
    assert look["state"] == {"has": [], "origin": "null", "fetch": "refused", "import": "refused"}
    faults = viewer.visitor.faults
    faults[:] = [fault for fault in faults if "core/dom.js" not in fault]

    for source, cause in [
        ("function tick( {", "SyntaxError"),
        ("let x", "neither tick nor onEvent"),
        ("function tick() { world.patch('other', { visible: false }) }", "other is not among"),
        (
            "function tick() { world.patch('mine', { transform: { position: [0 / 0, 0, 0] } }) }",
            "position can't",
        ),
        ("function tick() { state.all = 'x'.repeat(20000) }", "at most 16000 bytes"),
        ("function tick() { for (;;); }", "no answer for 3 s"),
    ]:
        assert cause in (await world.install("bad", source, "mine"))["problems"]
    await viewer.visitor.sees("The program bad was stopped")
    programs = (await stage.use_json("ar_inspect_surface"))["programs"]
    assert [program["status"] for program in programs] == ["failed", "running"]
    assert (await world.ask("events"))["events"][-1]["type"] == "program.failed"
    assert (await world.stored("other"))["visible"]

    mended = await world.install("bad", "function tick() { world.patch('mine', { visible: false }) }", "mine")
    assert "problems" not in mended
    await world.until("mine", lambda it: not it["visible"])
