"""What each command of `ar_blender` does. The docstrings are what the model and the manual say of them."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

from entities.capabilities.execution.client import execution, seconds_allowed
from entities.capabilities.spatial.blender import payloads, placing, projects, revision_files
from entities.capabilities.spatial.blender.active_runs import ActiveRuns
from entities.capabilities.spatial.blender.process import Job
from entities.capabilities.spatial.blender.projects import Project, Revision
from entities.capabilities.spatial.blender.run import LOOK_SECONDS, WORK_FOLDER, Plan, fenced
from entities.capabilities.spatial.blender.settings import BlenderSettings
from entities.capabilities.spatial.world.values import Json
from entities.interface import Conflict, Context, NotFound, Result, ToolError, Tx

LISTED_OBJECTS = 25
LISTED_REVISIONS = 20
_STOP_SECONDS = 30


async def create(ctx: Context, order: payloads.Create) -> Result:
    """Starts a project, empty or from a .blend file, which is then published."""
    id = order.project_id or "-".join(re.findall("[a-z0-9]+", order.name.lower()))[:48]
    id = id or f"project-{sha256(order.name.encode()).hexdigest()[:6]}"
    if order.blend_file and not await execution(ctx).read_chunk(order.blend_file, 0, 1):
        raise ToolError(f"{order.blend_file}: no such file in the workspace.")
    entity, most = ctx.entity.id, _settings(ctx).max_projects
    await fenced(ctx, lambda tx: projects.create(tx, entity, id, order.name, most))
    if not order.blend_file:
        return await _report(ctx, id)

    def drop_if_empty(tx: Tx) -> None:
        with suppress(Conflict, NotFound):
            if not projects.idle(tx, entity, id).newest:
                projects.delete(tx, entity, id)

    try:
        return await _run(ctx, _plan(ctx, id, open=order.blend_file, save="published"))
    finally:
        await fenced(ctx, drop_if_empty)


async def execute(ctx: Context, order: payloads.Execute) -> Result:
    """Runs `bpy` source on a revision, and saves the scene as a new one."""
    id, digest = order.project_id, sha256(order.source.encode()).hexdigest()
    if order.request_id and (
        done := await ctx.site.store.read(projects.requested, ctx.entity.id, id, order.request_id)
    ):
        if done.request_digest != digest:
            raise ToolError(f"That request_id made revision {done.number} from another source.")
        return Result({"project_id": id, "revision": done.number, "duplicate": True})
    plan = replace(
        _plan(ctx, id, order.timeout, source=order.source, save="published" if order.publish else "draft"),
        revision=order.revision,
        position=order.position,
        request_id=order.request_id,
        request_digest=digest,
    )
    return await _run(ctx, plan, order.wait)


async def publish(ctx: Context, order: payloads.Show) -> Result:
    """Publishes a draft, or goes back to an older scene, as a new revision."""
    plan = _plan(ctx, order.project_id, save="published")
    return await _run(ctx, replace(plan, revision=order.revision, position=order.position))


async def render(ctx: Context, order: payloads.Render) -> Result:
    """Returns pictures of a revision. It needs no viewer."""
    plan = _plan(ctx, order.project_id, shot=order.options.model_dump())
    await _active_runs(ctx).run(ctx, replace(plan, revision=order.revision))
    report = await _report(ctx, order.project_id, brief=True)
    assert not isinstance(report.content, str)
    return replace(
        report, content={**report.content, "revision": order.revision or report.content["revision"]}
    )


async def status(ctx: Context, order: payloads.Status) -> Result:
    """Tells how the latest run went, and what the scene holds."""
    if not order.project_id:
        return Result({"projects": await listing(ctx)})
    if order.wait:
        await _until_idle(ctx, order.project_id, seconds_allowed(ctx, order.wait, _settings(ctx).timeout))
    return replace(await _report(ctx, order.project_id), is_error=False)


async def stop(ctx: Context, order: payloads.Named) -> Result:
    """Kills a running script. What it has published is kept."""
    await fenced(ctx, lambda tx: projects.ask_to_stop(tx, ctx.entity.id, order.project_id))
    await _until_idle(ctx, order.project_id, _STOP_SECONDS)
    return replace(await _report(ctx, order.project_id, brief=True), is_error=False)


async def show(ctx: Context, order: payloads.Show) -> Result:
    """Puts a published revision in the world, or moves it."""
    entity, id = ctx.entity.id, order.project_id

    def place(tx: Tx) -> None:
        projects.lock(tx, entity)
        projects.load(tx, entity, id)
        if order.revision:
            chosen = [projects.revision(tx, entity, id, order.revision)]
        else:
            chosen = projects.revisions(tx, entity, id)
        if not (number := next((one.number for one in chosen if one.published), None)):
            raise ToolError("Only a published revision can be shown. Use publish, or execute.")
        placing.show(tx, ctx, id, number, order.position)

    await fenced(ctx, place)
    return Result({"project_id": id, "world": await placing.once_drawn(ctx, id)})


async def delete(ctx: Context, order: payloads.Named) -> Result:
    """Removes a project, its revisions and its model in the world. This can't be undone."""
    entity, id = ctx.entity.id, order.project_id

    def drop(tx: Tx) -> list[Revision]:
        projects.idle(tx, entity, id)
        dropped = projects.revisions(tx, entity, id)
        placing.remove(tx, ctx, id)
        projects.delete(tx, entity, id)
        return dropped

    dropped = await fenced(ctx, drop)
    await asyncio.to_thread(revision_files.remove, ctx.folder, dropped)
    return Result({"project_id": id, "deleted_revisions": len(dropped)})


async def listing(ctx: Context) -> list[Json]:
    return [_heading(project) for project in await ctx.site.store.read(projects.every, ctx.entity.id)]


def _settings(ctx: Context) -> BlenderSettings:
    return ctx.entity.section(BlenderSettings)


def _active_runs(ctx: Context) -> ActiveRuns:
    return ctx.resources.get(ActiveRuns, ActiveRuns)


def _plan(ctx: Context, id: str, timeout: float | None = None, **job: Any) -> Plan:
    return Plan(id, Job(f"{WORK_FOLDER}/{id}", **job), seconds_allowed(ctx, timeout, _settings(ctx).timeout))


async def _run(ctx: Context, plan: Plan, wait: float | None = None) -> Result:
    await _active_runs(ctx).run(ctx, plan, wait)
    return await _report(ctx, plan.project)


async def _until_idle(ctx: Context, id: str, seconds: float) -> None:
    """The work may be another actor's, so the store is what is watched."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while (await ctx.site.store.read(projects.load, ctx.entity.id, id)).busy:
                await asyncio.sleep(LOOK_SECONDS)


def _heading(project: Project) -> Json:
    return {
        "project_id": project.id,
        "name": project.name,
        "state": project.state,
        "revision": project.newest,
    }


async def _report(ctx: Context, id: str, *, brief: bool = False) -> Result:
    project, revisions = await ctx.site.store.read(
        lambda tx: (projects.load(tx, ctx.entity.id, id), projects.revisions(tx, ctx.entity.id, id))
    )
    report = {**_heading(project), **({"running": True} if project.busy else {}), **project.outcome}
    if revisions and not brief and project.state != "failed":
        report["world"] = await placing.once_drawn(ctx, id) or "It is not in the world. Use show."
        report["published"] = [one.number for one in revisions[:LISTED_REVISIONS] if one.published]
        report["folder"] = f"{WORK_FOLDER}/{id}"
        with suppress(NotFound, OSError, ValueError, TypeError, KeyError):
            scene = json.loads(
                await asyncio.to_thread(
                    revision_files.read, ctx.folder, revisions[0], revision_files.SNAPSHOT
                )
            )
            report["scene"] = {**scene, "objects": scene["objects"][:LISTED_OBJECTS]}
    return Result(report, _active_runs(ctx).take_images(id, project.run), is_error=project.state == "failed")
