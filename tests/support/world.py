"""An Entity's world: its tools through a scripted model, and its viewer in a real Chromium.

world = await open_world(stage, environ, tools={…})
viewer = await world.view(await visitor())
assert (await world.apply(create("box")))["shown"]
"""

from asyncio import gather
from pathlib import Path

from entities.world import libraries
from populace.testing import eventually
from tests.support.programs import missing

CACHE = Path(__file__).parents[2] / ".cache" / "spatial"
PATIENT = {"show_seconds": 120, "consent_seconds": 240}

_SCREEN_POINT = """(stage, [id, x]) => {
  const { simulation, camera } = stage.viewer;
  const { node } = simulation.things.get(id);
  camera.updateMatrixWorld();
  const point = node.localToWorld(node.position.clone().set(x, 0, 0)).project(camera);
  const { left, top, width, height } = stage.getBoundingClientRect();
  return [left + ((point.x + 1) * width) / 2, top + ((1 - point.y) * height) / 2];
}"""
_SHARE = """async (_, [{ media_type, data }, test]) => {
  const image = Object.assign(new Image(), { src: `data:${media_type};base64,${data}` });
  await image.decode();
  const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
  pen.drawImage(image, 0, 0);
  const { data: bytes } = pen.getImageData(0, 0, image.width, image.height);
  let count = 0;
  for (let at = 0; at < bytes.length; at += 4) {
    count += [0, 1, 2].every((channel) => channel === test || bytes[at + test] > 2 * bytes[at + channel] + 30);
  }
  return (4 * count) / bytes.length;
}"""


def create(id, at=None, **entity):
    placed = {"transform": {"position": at}} if at else {}
    return {"op": "entity.create", "entity": {"id": id, **placed, **entity}}


async def open_world(stage, environ, grants=(), tools=None, **declaration):
    """Declares Ada with the `spatial` grant. Her tools wait for a viewer for as long as a slow machine needs."""
    environ["POPULACE_LIBRARIES_DIR"] = str(CACHE)
    tools = tools or {}
    tools = tools | {"spatial": PATIENT | {"shared": True} | tools.get("spatial", {})}
    await stage.declare(grants=["spatial", *grants], tools=tools, **declaration)
    return World(stage)


class World:
    def __init__(self, stage):
        self.stage = stage

    async def ask(self, command, /, **payload):
        return await self.stage.use_json("ar_world", command=command, payload=payload)

    async def refusal(self, command, /, **payload):
        result = await self.stage.use("ar_world", command=command, payload=payload)
        assert result["is_error"], result["text"]
        return result["text"]

    async def apply(self, *operations, **payload):
        return await self.ask("apply", operations=operations, **payload)

    async def install(self, id, source, *ids, **program):
        program = {"id": id, "source": source, "entityIds": ids, **program}
        return await self.ask("program", command="install", program=program)

    async def stored(self, id=None, among="entities"):
        """The whole world, or one part of it."""
        world = await self.stage.api("GET", "/api/entities/ada/world")
        return world if id is None else next((part for part in world[among] if part["id"] == id), None)

    async def until(self, id, check, among="entities"):
        async def holds():
            return (part := await self.stored(id, among)) and check(part) and part

        return await eventually(holds, 120)

    async def view(self, visitor, width=920, height=460):
        """Opens the World tab. Every pixel is drawn in software, so keep it small."""
        if not libraries.folder(self.stage.site.home, self.stage.site.environ).is_dir():
            missing("three.js and Rapier (.ci/setup.d/spatial.sh)")
        await visitor.page.set_viewport_size({"width": width, "height": height})
        await visitor.open("entities/ada/world")
        await visitor.sees("Ada is ")
        return Viewer(visitor)


class Viewer:
    def __init__(self, visitor):
        self.visitor, self.page = visitor, visitor.page
        self.node = self.page.locator(".stage")

    async def read(self, expression):
        """The value of JavaScript in which `viewer` is the page's `Viewer`, and `things` its things by id."""
        names = "const { viewer } = stage, { things } = viewer.simulation"
        return await self.node.evaluate(f"(stage) => {{ {names}; return {expression}; }}")

    async def until(self, expression):
        return await eventually(lambda: self.read(expression), 120)

    async def point_at(self, id, x=0):
        """Where a thing's middle, or a point `x` metres to its right, is on the page."""
        return await self.node.evaluate(_SCREEN_POINT, [id, x])

    async def share(self, image, color):
        """How much of a tool result's image is plainly red, green or blue."""
        return await self.node.evaluate(_SHARE, [image, ["red", "green", "blue"].index(color)])

    async def capture(self, stage, **options):
        """Has Ada ask for a capture, allows it, and returns the `tool_result` event."""
        asking = stage.use("ar_request_capture", options={"size": 256} | options)
        return (await gather(asking, self.visitor.press("Allow")))[0]
