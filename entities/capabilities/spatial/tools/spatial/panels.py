"""Panels: Markdown, code, pictures and charts that stand beside the avatar."""

import math
from base64 import b64encode
from hashlib import sha256
from itertools import count
from mimetypes import guess_type
from typing import Any

from pydantic import Field, ValidationError

from entities.capabilities.spatial.tools.spatial.acting import change, may_read, read, view_of
from entities.capabilities.spatial.tools.spatial.objects import put
from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.things import Panel, PanelType
from entities.capabilities.spatial.world.values import Id, Json, Label
from entities.capabilities.spatial.world.views import EVERYONE
from entities.interface import OPERATOR, Arguments, Context, Tool, ToolError, explain, tool

TERMINAL = "terminal"
TERMINAL_LINES = 22


class Hide(Arguments):
    panel_id: Id


class Show(Hide):
    content: str = Field(
        min_length=1,
        max_length=limits.PANEL_CHARS,
        description='For a chart: {"type": "bar" or "line", "labels": […], "series": [{"name", "values"}]}. '
        "For an image: SVG, a Base64 data: URL, or a path in your workspace.",
    )
    title: Label = ""
    panel_type: PanelType = "markdown"

    @property
    def path(self) -> str | None:
        text = self.content.strip()
        return text if self.panel_type == "image" and not text.startswith(("data:", "<")) else None


class Output(Arguments):
    output: str = Field(max_length=limits.PANEL_CHARS)
    tool: Label | None = Field(None, description="Shown as the command.")
    error: bool = False
    clear: bool = False


def _may_hide(scene: Scene, thing: Json) -> bool:
    chain = [thing, *scene.ancestors(thing)]
    return thing["kind"] in ("shape", "asset") and all(it["visible"] and not it["grabbable"] for it in chain)


def _stand(scene: Scene, id: str, panel: Panel) -> None:
    """A panel that is shown again stays where it is. A new one takes the first free place on an arc.

    It passes over the two best places if something that people can't move aside would hide it there.
    """
    if old := scene.find("entities", id):
        if old["kind"] != "panel":
            raise ToolError(f"{id!r} is the id of a {old['kind']}. Choose another.")
        return put(scene, **old | {"panel": panel.stored() | {"width": old["panel"]["width"]}})
    taken = [thing["transform"]["position"] for thing in scene.all("entities") if thing["kind"] == "panel"]
    built = [scene.whereabouts(thing) for thing in scene.all("entities") if _may_hide(scene, thing)]
    x, _, z = scene.avatar["position"]
    for index in count():
        angle = (-1) ** index * (0.45 + 0.56 * (index % 4 // 2))
        at = [x + 3.4 * math.sin(angle), 1.5 + 1.8 * (index // 4), z + 2.4 - 3.4 * math.cos(angle)]
        if all(math.dist(at, other) > 1.2 for other in (taken + built if index < 2 else taken)):
            break
    transform = {"position": [round(number, 2) for number in at], "rotation": [0, round(-0.8 * angle, 2), 0]}
    put(scene, id=id, panel=panel.stored(), transform=transform, grabbable=True, notify=False)


def _gate(ctx: Context, show: Show) -> str | None:
    if show.path and "://" in show.path:
        raise ToolError("The viewer loads nothing from the web. Save the image in your workspace first.")
    return may_read(ctx, show.path) if show.path else None


def _data_url(media_type: str | None, data: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


@tool(Show, repeatable=True, gate=_gate)
async def ar_show_panel(ctx: Context, show: Show) -> Json:
    """Show a panel beside your avatar, or change the one with this id."""
    content = show.content
    if show.path:
        content = _data_url(guess_type(show.path)[0], await read(ctx, show.path, limits.IMAGE_BYTES))
    elif show.panel_type == "image" and (content := content.strip()).startswith("<"):
        if "xmlns=" not in content:
            content = content.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
        content = _data_url("image/svg+xml", content.encode())
    try:
        panel = Panel(type=show.panel_type, title=show.title, content=content)
    except ValidationError as error:
        raise ToolError(explain(error)) from None
    return await change(ctx, lambda scene: _stand(scene, show.panel_id, panel))


@tool(Hide, repeatable=True)
async def ar_hide_panel(ctx: Context, hide: Hide) -> Json:
    """Take a panel away."""

    def remove(scene: Scene) -> None:
        if (kind := scene.get("entities", hide.panel_id)["kind"]) != "panel":
            raise ToolError(f"{hide.panel_id!r} is a {kind}. ar_remove_object removes it.")
        scene.delete(hide.panel_id)

    return await change(ctx, remove)


@tool(Output, repeatable=True)
async def ar_terminal(ctx: Context, shown: Output) -> Json:
    """Add text to the panel `terminal`, which keeps its last lines. It runs nothing."""

    maker = view_of(ctx).maker
    id = TERMINAL if maker in (EVERYONE, OPERATOR) else f"{TERMINAL}-{sha256(maker.encode()).hexdigest()[:8]}"

    def add(scene: Scene) -> None:
        old = (scene.find("entities", id) or {}).get("panel", {}).get("content", "")
        lines = [] if shown.clear else old.splitlines()
        lines += [f"$ {shown.tool}"] if shown.tool else []
        lines += [f"! {line}" if shown.error else line for line in shown.output.splitlines()]
        text = "\n".join(lines[-TERMINAL_LINES:])[-limits.PANEL_CHARS :]
        _stand(scene, id, Panel(type="code", title="Terminal", content=text))

    return await change(ctx, add)


TOOLS: list[Tool[Any]] = [ar_show_panel, ar_hide_panel, ar_terminal]
