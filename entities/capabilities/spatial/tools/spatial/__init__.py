"""A body and a world. The world is in the store, and the console's World tab shows it."""

import os
from collections.abc import Sequence

from entities.capabilities.spatial.tools.spatial import blender, body, objects, panels, seeing, world
from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.interface import Context, Family, Home, Offer
from entities.world import libraries

PROMPT = (
    "You have an avatar in a 3D world of your own, which lasts, and which people can open in the console. "
    "The ar_ tools act there. Inspect, act, then verify, and don't poll: programs and Blender previews update "
    "by themselves. A result says `applied` when the change is stored, and `shown` only when a viewer has "
    "drawn it, so never say that someone sees what was not shown."
)
KEYWORDS = (
    *("world", "3d", "scene", "avatar", "spatial", "blender", "panel", "spawn", "build", "model", "room"),
    *("wave", "walk", "dance", "gesture", "show", "look", "physics", "capture"),
)


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    return Offer(prompt=PROMPT)


FAMILY = Family(
    "An avatar, and a 3D world to build in.",
    [*seeing.TOOLS, *body.TOOLS, *panels.TOOLS, *objects.TOOLS, *world.TOOLS, *blender.TOOLS],
    sections=blender.SECTIONS,
    switch=SpatialSettings,
    offer=_offer,
    in_order="all",
    extra="spatial",
    lacks=lambda *asked: libraries.lacks(Home.of(os.environ), os.environ) or blender.lacks(*asked),
    keywords=KEYWORDS,
)
