"""An actor's language servers: one for each language and project, started when first asked."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from entities.base.tasks import Tasks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.lsp.document import Sources
from entities.capabilities.lsp.ended import Ended
from entities.capabilities.lsp.languages import Language
from entities.capabilities.lsp.project import snapshot
from entities.capabilities.lsp.server import Server
from entities.capabilities.lsp.settings import LspSettings
from entities.interface import Context, ToolError

_NOT_FOUND = 127
_MAX_STDERR_CHARS = 600


@dataclass(eq=False, slots=True)
class _Place:
    language: Language
    project: str
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    server: Server | None = None
    terms: object = None
    """The settings under which the server was started."""
    expiry: asyncio.TimerHandle | None = None


class Servers:
    busy = False
    """A server only ever works for a call, so it never keeps its Entity awake."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], _Place] = {}
        """The most recently used comes last."""
        self._chores = Tasks()

    def running(self) -> list[Server]:
        return [place.server for place in self._places.values() if place.server and place.server.running]

    @asynccontextmanager
    async def using(
        self, ctx: Context, sources: Sources, language: Language, project: str
    ) -> AsyncIterator[Server]:
        """The server, up to date with the disk, for one caller at a time."""
        settings = ctx.entity.section(LspSettings)
        place = self._take(language, project, settings.max_servers)
        place.users += 1
        try:
            async with place.turn:
                if place.expiry:
                    place.expiry.cancel()
                yield await self._ready(ctx, sources, place)
        except ToolError as error:
            raise _explained(ctx, language, error) from None
        finally:
            place.users -= 1
            if not place.users:
                if place.expiry:
                    place.expiry.cancel()
                place.expiry = asyncio.get_running_loop().call_later(settings.idle_seconds, self._drop, place)

    async def stop(self, language: Language | None = None, project: str | None = None) -> None:
        """A call that is using one of them fails."""
        for place in list(self._places.values()):
            if language in (None, place.language) and project in (None, place.project):
                self._drop(place)
        if self._chores:
            await asyncio.wait(self._chores)

    async def close(self) -> None:
        await self.stop()

    def _take(self, language: Language, project: str, most: int) -> _Place:
        key = (language.name, project)
        place = self._places.pop(key, None) or _Place(language, project)
        for other in list(self._places.values()):
            if len(self._places) >= most and not other.users:
                self._drop(other)
        if len(self._places) >= most and not (place.server or place.users):
            raise ToolError(
                f"All {most} language servers (lsp.max_servers) are in use. Try again in a moment."
            )
        self._places[key] = place
        return place

    async def _ready(self, ctx: Context, sources: Sources, place: _Place) -> Server:
        language = place.language
        argv = ctx.entity.section(LspSettings).servers.get(language.name, language.argv)
        now = await snapshot(sources, language, place.project)
        terms = (argv, ctx.entity.section(ExecutionSettings), ctx.entity.deployment, now.setup)
        if (server := place.server) and server.running and place.terms == terms:
            server.catch_up(now)
            return server
        if server:
            await server.stop()
        server = Server(sources, language, place.project, now)
        await server.start(argv)
        if self._places.get((language.name, place.project)) is not place:
            await server.stop()
            raise ToolError(f"{language.server} was stopped.")
        place.server, place.terms = server, terms
        return server

    def _drop(self, place: _Place) -> None:
        if self._places.get(key := (place.language.name, place.project)) is place:
            del self._places[key]
        if place.expiry:
            place.expiry.cancel()
        if place.server:
            self._chores.start(place.server.stop())


def _explained(ctx: Context, language: Language, error: ToolError) -> ToolError:
    if not isinstance(error, Ended) or error.outcome is None:
        return error
    last_words = ctx.redactor(error.outcome.stderr).strip()[-_MAX_STDERR_CHARS:]
    if error.outcome.exit_code == _NOT_FOUND:
        return ToolError(
            f"{language.server} is not installed where this Entity's commands run ({last_words}). Get it there "
            f"with {language.install}. The sandbox shows only /usr, the workspace and tools.execution.mounts."
        )
    return ToolError(f"{error} The next call starts it again. {last_words}".strip())
