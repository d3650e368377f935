"""`ar_blender`: its commands and its gates. The work is done in `entities.capabilities.spatial.blender`."""

import json
import shutil
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from entities.capabilities.execution import client
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.tools.code import CodeSettings
from entities.capabilities.execution.workspace import MAX_FILE_BYTES
from entities.capabilities.spatial.blender import commands, payloads, process
from entities.capabilities.spatial.blender.run import MAX_IMAGES, MAX_SAVES
from entities.capabilities.spatial.blender.settings import BlenderSettings
from entities.capabilities.spatial.tools.spatial.commands import Command, Nothing, commands_tool, reader
from entities.capabilities.spatial.tools.spatial.schemas import outline
from entities.capabilities.spatial.world.values import WorldModel
from entities.interface import Context, Declaration, Refused, Secrets, Section, Tool

DESCRIPTION = (
    "Model in Blender, and show the result in your world. `create` {name} gives a project_id. "
    "`execute` {project_id, source} runs `bpy` Python on its scene (at first empty; metres, Z up), saves a "
    "revision and shows it. `render` {project_id} returns a picture. `capabilities` has the rest. "
    "Viewers update by themselves, so don't poll."
)
SCRIPTS = (
    "A script runs in the workspace, with `bpy` imported. Only the scene lasts between scripts. Blender's Z is "
    "the world's Y. publish() shows the work so far, render_view(**Shot) returns pictures, and `result` is "
    "returned as JSON. A script that fails saves nothing more. The world shows a material's Principled BSDF "
    "values and image textures, but no procedural nodes, lights or cameras."
)


async def capabilities(ctx: Context, _: Nothing) -> str:
    """Gives Blender's version, the payloads, the limits and the projects."""
    limits = ctx.entity.section(BlenderSettings).model_dump(exclude={"enabled", "executable"})
    limits |= {"file_bytes": MAX_FILE_BYTES, "publishes_a_run": MAX_SAVES, "images_a_run": MAX_IMAGES}
    return "\n\n".join(
        [
            f"Blender {await process.version(ctx)}. {SCRIPTS}",
            outline(BLENDER),
            f"Limits: {json.dumps(limits)}",
            f"Projects: {json.dumps(await commands.listing(ctx), ensure_ascii=False)}",
        ]
    )


def lacks(entity: Declaration, secrets: Secrets) -> str | None:
    """For `Family.lacks`. What an executor has is known only at the first call."""
    settings = entity.section(BlenderSettings)
    if not settings.enabled or entity.section(ExecutionSettings).base_url:
        return None
    reason = client.lacks(entity, secrets)
    if not reason and not shutil.which(settings.executable):
        reason = process.not_installed(settings.executable)
    return reason and f"Only for ar_blender, which tools.blender.enabled turns off: {reason}"


def _as_code(ctx: Context, order: payloads.Execute) -> str | None:
    """A script is Python, so it is held by whatever holds `execute_python`."""
    if not ctx.entity.section(CodeSettings).enabled:
        raise Refused("A Blender script is code, and tools.code.enabled is false.")
    if not any(tool.name == "execute_python" for tool in ctx.tools):
        raise Refused("A Blender script is code, so it needs the grant `code` or `sandbox`.", "grant")
    for rule in ctx.entity.approval.requires_approval if ctx.entity.approval.enabled else ():
        name, _, pattern = rule.partition(":")
        covers = name in ("code", "sandbox") or fnmatchcase("execute_python", name)
        if covers and fnmatchcase(" ".join(order.source.split()), pattern.strip() or "*"):
            return f"a Blender script is code, and requires_approval lists {rule}"
    return None


def _gate(ctx: Context, call: tuple[Command, WorldModel]) -> str | None:
    if not ctx.entity.section(BlenderSettings).enabled:
        raise Refused("Blender is turned off by tools.blender.enabled.")
    return call[0].gate(ctx, call[1])


BLENDER: dict[str, Command] = {
    "capabilities": reader(Nothing, capabilities),
    "create": Command(payloads.Create, commands.create),
    "execute": Command(payloads.Execute, commands.execute, gate=_as_code),
    "publish": Command(payloads.Show, commands.publish),
    "render": reader(payloads.Render, commands.render),
    "status": reader(payloads.Status, commands.status),
    "stop": Command(payloads.Named, commands.stop),
    "show": Command(payloads.Show, commands.show),
    "delete": Command(payloads.Named, commands.delete),
}
COMMANDS = {"ar_blender": BLENDER}
TOOLS: list[Tool[Any]] = [
    replace(
        commands_tool("ar_blender", DESCRIPTION, BLENDER),
        repeatable=False,
        on_host=True,
        gate=_gate,
        waits=lambda call: isinstance(call[1], payloads.Status) and call[1].wait > 0,
        subject=lambda call: [call[0].run.__name__, getattr(call[1], "source", "")],
    )
]
SECTIONS: list[type[Section]] = [BlenderSettings, ExecutionSettings, CodeSettings]
