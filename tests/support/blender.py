"""An Entity that models in a real Blender."""

import json
import struct

from entities.capabilities.spatial.world import rows
from entities.capabilities.spatial.world.views import View
from tests.support.programs import need
from tests.support.workbench import need_sandbox

PAINT = """
def paint(name, color):
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (*color, 1)
    bpy.context.object.name = name
    bpy.context.object.data.materials.append(material)
"""
RED_BOX = PAINT + "bpy.ops.mesh.primitive_cube_add(size=1, location=(0, 0, 0.5))\npaint('Box', (1, 0, 0))\n"
GREEN_BALL = (
    PAINT
    + "bpy.data.objects.remove(bpy.data.objects['Box'])\n"
    + "bpy.ops.mesh.primitive_uv_sphere_add(radius=0.6, location=(0, 0, 0.6))\npaint('Ball', (0, 1, 0))\n"
)


def nodes(glb):
    (length,) = struct.unpack_from("<I", glb, 12)
    return sorted(node["name"] for node in json.loads(glb[20 : 20 + length]).get("nodes", []))


class Modeller:
    def __init__(self, stage):
        need("blender")
        self.stage = stage
        self.workspace = stage.site.home.folder("ada") / "workspace"

    async def declare(self, execution=None, blender=None, **declaration):
        if not (execution or {}).get("allow_local"):
            need_sandbox(self.stage.site.environ)
        tools = {"execution": execution or {}, "blender": blender or {}, "spatial": {"shared": True}}
        await self.stage.declare(**{"grants": ["spatial", "code"], "tools": tools} | declaration)

    async def call(self, command, **payload):
        """The `tool_result` event."""
        named = {} if command == "capabilities" else {"project_id": "toy"}
        return await self.stage.use("ar_blender", command=command, payload=named | payload)

    async def do(self, command, **payload):
        result = await self.call(command, **payload)
        assert not result["is_error"], result["text"]
        return json.loads(result["text"])

    async def refused(self, command, **payload):
        result = await self.call(command, **payload)
        assert result["is_error"], result["text"]
        return result["text"]

    async def status(self):
        return await self.stage.api("GET", "/api/entities/ada/blender/toy/status")

    async def thing(self):
        return (await self.stage.site.store.read(rows.load, View("ada", sees_all=True))).find(
            "entities", "blender-toy"
        )

    async def in_world(self):
        """The names in the model that a viewer would load."""
        if thing := await self.thing():
            return nodes((await self.stage.http.get(thing["asset"]["url"])).raise_for_status().content)
        return None
