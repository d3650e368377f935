"""Blender is one tool of many, so without it the rest still work."""

from entities.capabilities.spatial.tools.spatial import blender
from entities.interface import Declaration, Finding, Services
from entities.world import libraries


async def check(site: Services, entity: Declaration, grants: list[str] | None) -> dict[str, Finding]:
    lack = libraries.lacks(site.home, site.environ) or blender.lacks(entity, site.secrets)
    return {"spatial": Finding("partly", lack)} if lack else {}
