import io

from PIL import Image

from tests.support.blender import GREEN_BALL, RED_BOX
from tests.support.workbench import need_sandbox
from tests.support.world import open_world


async def red_and_green(viewer, file):
    """The shares of the page that are plainly of each colour."""
    data = Image.open(io.BytesIO(await viewer.page.screenshot(path=file))).convert("RGB").tobytes()
    pixels = list(zip(data[::3], data[1::3], data[2::3], strict=True))
    red = sum(r > 1.5 * max(g, b) + 30 for r, g, b in pixels)
    green = sum(g > 1.5 * max(r, b) + 30 for r, g, b in pixels)
    return red / len(pixels), green / len(pixels)


async def test_a_guest_sees_the_model_and_then_its_next_revision(ada, stage, environ, visitor, tmp_path):
    need_sandbox(environ)
    world = await open_world(stage, environ, ["code"])
    await ada.do("create", name="Toy")
    viewer = await world.view(await visitor("guest"))

    seen = (await ada.do("execute", source=RED_BOX))["world"]
    assert seen["shown"] and "problems" not in seen
    red, green = await red_and_green(viewer, tmp_path / "first.png")
    assert red > 0.003 > 10 * green

    assert (await ada.do("execute", source=GREEN_BALL))["world"]["shown"]
    red, green = await red_and_green(viewer, tmp_path / "second.png")
    assert green > 0.003 > 10 * red
