"""An Entity's Blender projects. They are read from the store and the home, so it need not be awake."""

import asyncio
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from entities.capabilities.spatial.blender import projects, revision_files
from entities.capabilities.spatial.blender.placing import is_seen, url
from entities.capabilities.spatial.blender.projects import Project, Revision, State
from entities.capabilities.spatial.routes.viewing import view_of
from entities.interface import NotFound, Tx, require_entity
from entities.interface.routes import Call, route


@dataclass(frozen=True, slots=True)
class BlenderRevision:
    number: int
    published: bool
    created_at: float
    bytes: int
    files: dict[str, str]
    """Each file's path on the bridge."""


@dataclass(frozen=True, slots=True)
class BlenderProject:
    project_id: str
    name: str
    state: State
    revisions: list[BlenderRevision]
    """Newest first. Drafts are listed only for an Operator."""
    outcome: dict[str, Any]
    """The latest run's `result`, `output` and `error`. Empty for anyone but an Operator."""


@dataclass(frozen=True, slots=True)
class BlenderProjects:
    projects: list[BlenderProject]


@route("GET", "/api/entities/{id}/blender", "guest")
async def list_blender_projects(call: Call) -> BlenderProjects:
    """The projects, with their revisions. Anyone but an Operator gets those whose model they see in the world."""

    def read(tx: Tx, entity: str) -> BlenderProjects:
        require_entity(tx, entity)
        return BlenderProjects(
            [_view(tx, call, it) for it in projects.every(tx, entity) if _is_open(tx, call, it.id)]
        )

    return await call.site.store.read(read, call.entity)


@route("GET", "/api/entities/{id}/blender/{project}/status", "guest")
async def get_blender_project(call: Call) -> BlenderProject:
    """One project, with its revisions."""
    return await call.site.store.read(lambda tx: _view(tx, call, _project(tx, call)))


@route("POST", "/api/entities/{id}/blender/{project}/stop")
async def stop_blender_project(call: Call) -> BlenderProject:
    """Kill its Blender, on whichever node. It is `stopping` until that is done. An idle project is left as it is."""

    def stop(tx: Tx) -> BlenderProject:
        projects.ask_to_stop(tx, call.entity, _project(tx, call).id)
        return _view(tx, call, _project(tx, call))

    return await call.site.store.write(stop)


@route("GET", "/api/entities/{id}/blender/{project}/{revision}/{file}", "guest")
async def get_blender_file(call: Call) -> web.FileResponse:
    """A revision's `preview.glb`, `project.blend` or `snapshot.json`. Only an Operator gets a draft's."""
    entity, number, name = call.entity, call.request.match_info["revision"], call.request.match_info["file"]
    if name not in revision_files.MEDIA_TYPES or not (number.isdecimal() and len(number) < 10):
        raise NotFound(f"A revision is a number, and its files are {', '.join(revision_files.MEDIA_TYPES)}.")
    revision = await call.site.store.read(
        lambda tx: projects.revision(tx, entity, _project(tx, call).id, int(number))
    )
    if not _may_see(call, revision):
        raise NotFound(f"Revision {revision.number} is not published.")
    headers = {
        "Content-Type": revision_files.MEDIA_TYPES[name],
        "Content-Disposition": f'attachment; filename="{name}"',
        "X-Content-Type-Options": "nosniff",
        # A deleted project's id may be used again, so a browser checks its copy by the ETag.
        "Cache-Control": "private, no-cache",
    }
    file = await asyncio.to_thread(revision_files.path, call.site.home.folder(entity), revision, name)
    return web.FileResponse(file, headers=headers)


def _project(tx: Tx, call: Call) -> Project:
    require_entity(tx, call.entity)
    if not _is_open(tx, call, id := call.request.match_info["project"][:80]):
        raise NotFound(f"There is no Blender project {id!r}.")
    return projects.load(tx, call.entity, id)


def _is_open(tx: Tx, call: Call, project: str) -> bool:
    view = view_of(tx, call)
    return view.sees_all or is_seen(tx, view, project)


def _may_see(call: Call, revision: Revision) -> bool:
    return revision.published or call.token.role == "operator"


def _view(tx: Tx, call: Call, project: Project) -> BlenderProject:
    revisions = []
    for one in projects.revisions(tx, call.entity, project.id):
        if _may_see(call, one):
            names = [
                name for name in revision_files.MEDIA_TYPES if one.published or name != revision_files.GLB
            ]
            paths = {name: url(call.entity, project.id, one.number, name) for name in names}
            revisions.append(BlenderRevision(one.number, one.published, one.created_at, one.bytes, paths))
    outcome = project.outcome if call.token.role == "operator" else {}
    return BlenderProject(project.id, project.name, project.state, revisions, outcome)
