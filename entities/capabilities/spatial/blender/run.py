"""One run of Blender on one project, from the revision that it opens to those that it saves."""

import asyncio
import json
import logging
import secrets
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import ValidationError

from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Process
from entities.capabilities.spatial.blender import placing, process, projects, revision_files
from entities.capabilities.spatial.blender.payloads import Shot
from entities.capabilities.spatial.blender.process import Job, Message
from entities.capabilities.spatial.blender.projects import Revision, State
from entities.capabilities.spatial.blender.settings import BlenderSettings
from entities.interface import (
    Context,
    Image,
    StoreUnavailable,
    ToolError,
    Tx,
    UserError,
    actors,
    cap,
    explain,
)

T = TypeVar("T")
log = logging.getLogger(__name__)

WORK_FOLDER = "blender_projects"
LOOK_SECONDS = 0.5
MAX_SAVES = 200
MAX_IMAGES = 8
MAX_IMAGE_BYTES = 5_000_000
MAX_SNAPSHOT_BYTES = 2_000_000
MAX_OUTPUT_CHARS = 4000
_OUTAGE_TRIES = 60
_EXIT_SECONDS = 5


async def fenced(ctx: Context, work: Callable[[Tx], T]) -> T:
    """A write by this activation outside a call's result, since a run publishes as it goes."""

    def write(tx: Tx) -> T:
        actors.fence(tx, ctx.actor, ctx.epoch, ctx.site.clock())
        return work(tx)

    return await ctx.site.store.write(write)


@dataclass(frozen=True, slots=True)
class Plan:
    project: str
    job: Job
    seconds: float
    revision: int | None = None
    """The one to open, unless the job opens a file. Default: the newest."""
    position: list[float] | None = None
    request_id: str | None = None
    request_digest: str | None = None


class Run:
    def __init__(self, ctx: Context, plan: Plan) -> None:
        self._ctx, self._plan, self._settings = ctx, plan, ctx.entity.section(BlenderSettings)
        self._execution = execution(ctx)
        self.id = secrets.token_hex(6)
        self.images: list[Image] = []
        self._stop = asyncio.Event()
        self._outcome: dict[str, Any] = {}
        self._blender: Process | None = None
        self._newest = self._saves = 0

    async def claim(self) -> Revision | None:
        """Mark the project as working, and return the revision to open."""
        ctx, plan = self._ctx, self._plan

        def claim(tx: Tx) -> Revision | None:
            entity, most = ctx.entity.id, self._settings.max_running
            projects.begin(tx, entity, plan.project, self.id, ctx.actor, ctx.epoch, most)
            self._newest = projects.load(tx, entity, plan.project).newest or 0
            if number := plan.revision or self._newest:
                return projects.revision(tx, entity, plan.project, number)
            if not (plan.job.source or plan.job.open):
                raise ToolError(f"The project {plan.project!r} is empty. Use execute first.")
            return None

        return await fenced(ctx, claim)

    def stop(self) -> None:
        self._stop.set()

    async def work(self, base: Revision | None) -> None:
        """Do the job, and record how it ended."""
        state: State = "stopped"
        doing, stopping = asyncio.create_task(self._do(base)), asyncio.create_task(self._until_stopped())
        try:
            await asyncio.wait([doing, stopping], return_when=asyncio.FIRST_COMPLETED)
            if doing.done():
                doing.result()
                state = "ready"
        except Exception as error:
            if not isinstance(error, ToolError | UserError):
                log.error("a Blender run failed: %s", self._ctx.redactor(repr(error)))
            state, self._outcome["error"] = "failed", self._ctx.redactor(str(error))
        finally:
            doing.cancel()
            stopping.cancel()
            await asyncio.gather(doing, stopping, return_exceptions=True)
            if self._blender and (output := process.printed(await self._blender.kill())):
                self._outcome["output"] = cap(self._ctx.redactor(output), MAX_OUTPUT_CHARS)
        entity, project = self._ctx.entity.id, self._plan.project
        await self._write(lambda tx: projects.end(tx, entity, project, self.id, state, self._outcome))

    async def _until_stopped(self) -> None:
        while not self._stop.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._stop.wait()
            with suppress(StoreUnavailable):
                project = await self._ctx.site.store.read(
                    projects.load, self._ctx.entity.id, self._plan.project
                )
                if (project.state, project.run) != ("working", self.id):
                    return

    async def _do(self, base: Revision | None) -> None:
        job = self._plan.job
        if base:
            job = replace(job, open=self._staged("opened.blend"))
            scene = await asyncio.to_thread(revision_files.read, self._ctx.folder, base, revision_files.BLEND)
            await self._execution.write(self._staged("opened.blend"), scene)
        blender = self._blender = await process.start(self._ctx, self._plan.seconds)
        await self._tell(job)
        async for message in process.messages(blender):
            if message.kind == "end":
                await self._tell({"value": None})
                await blender.wait(_EXIT_SECONDS)
                if message.error:
                    raise ToolError(message.error)
                if message.result is not None:
                    self._outcome["result"] = self._redacted(message.result)
                return
            try:
                await self._tell({"value": await self._answer(message)})
            except (ToolError, UserError) as error:
                await self._tell({"error": str(error)})
        raise ToolError(process.early_end(self._ctx, await blender.wait(), self._plan.seconds))

    async def _tell(self, what: Job | dict[str, Any]) -> None:
        assert self._blender
        with suppress(ToolError):  # it has ended, and its outcome says why
            await process.tell(self._blender, what)

    async def _answer(self, message: Message) -> Any:
        if message.kind == "save":
            return await self._save(message.published, message.last)
        if len(self.images) >= MAX_IMAGES:
            raise ToolError(f"One run returns {MAX_IMAGES} images at most.")
        if message.kind == "image":
            picture = await self._execution.read(self._staged("view.png"), MAX_IMAGE_BYTES)
            return self.images.append(Image("image/png", b64encode(picture).decode()))
        try:
            return Shot.model_validate(message.options).model_dump()
        except ValidationError as error:
            raise ToolError(f"Invalid options for render_view: {explain(error)}") from None

    async def _save(self, published: bool, last: bool) -> int:
        ctx, plan = self._ctx, self._plan
        self._saves += 1
        if self._saves > MAX_SAVES + last:
            raise ToolError(f"One script may publish {MAX_SAVES} times at most.")
        snapshot = await self._execution.read(self._staged(revision_files.SNAPSHOT), MAX_SNAPSHOT_BYTES)
        files = {
            revision_files.SNAPSHOT: ctx.redactor(snapshot.decode()).encode(),
            revision_files.BLEND: await self._execution.read(self._staged(revision_files.BLEND)),
        }
        if published:
            files[revision_files.GLB] = await self._execution.read(self._staged(revision_files.GLB))
            await asyncio.to_thread(revision_files.check_glb, files[revision_files.GLB])
        number, size = self._newest + 1, sum(map(len, files.values()))
        new = Revision(plan.project, number, f"{number}-{self.id}", published, size, ctx.site.clock())
        if last:
            new = replace(new, request_id=plan.request_id, request_digest=plan.request_digest)
        await asyncio.to_thread(revision_files.put, ctx.folder, new, files)

        def commit(tx: Tx) -> list[Revision]:
            projects.lock(tx, ctx.entity.id)
            if projects.add(tx, ctx.entity.id, new) and published:
                self._outcome.pop("not_in_world", None)
                try:
                    with tx.savepoint():
                        placing.show(tx, ctx, plan.project, number, plan.position)
                except (ToolError, UserError) as error:
                    self._outcome["not_in_world"] = str(error)
            return projects.make_room(tx, ctx.entity.id, plan.project, self._settings)

        kept = await self._write(commit)
        self._newest = number
        await asyncio.to_thread(revision_files.sweep, ctx.folder, kept)
        return number

    async def _write(self, work: Callable[[Tx], T]) -> T:
        """Outlast a restart of the store. `work` must be safe to repeat."""
        for _ in range(_OUTAGE_TRIES):
            with suppress(StoreUnavailable):
                return await fenced(self._ctx, work)
            await asyncio.sleep(1)
        return await fenced(self._ctx, work)

    def _redacted(self, value: Any) -> Any:
        text = json.dumps(value)
        return value if (masked := self._ctx.redactor(text)) == text else masked

    def _staged(self, name: str) -> str:
        """A goal does not count files named so among the workspace's sources."""
        return f"{self._plan.job.folder}/.staged-{name}"
