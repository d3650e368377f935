"""Erasing and exporting a person's data."""

import asyncio
import time

from aiohttp import web
from pydantic import Field

from entities.api.transfers import send_zip
from entities.capabilities.privacy import jobs
from entities.capabilities.privacy.actor import NAME, Privacy
from entities.capabilities.privacy.jobs import Erasure
from entities.interface import UserError
from entities.interface.routes import Answer, Call, Name, Shape, route
from entities.services.scratch import scratch

POLL_SECONDS = 0.1


class ErasureWait(Shape):
    wait: float = Field(30, ge=0, le=3600, description="Seconds to wait for it to be done.")


class ErasureScope(ErasureWait):
    conversation: Name | None = Field(None, description="Only this conversation of theirs.")
    entity: Name | None = Field(None, description="Only from this Entity.")


async def _awaited(call: Call, id: str, wait: float) -> Answer[Erasure]:
    until = time.monotonic() + wait
    while not (found := await call.site.store.read(jobs.status, id)).done and time.monotonic() < until:
        if call.has_hung_up():
            break
        await asyncio.sleep(POLL_SECONDS)
    return Answer(found, 200 if found.done else 202)


@route("DELETE", "/api/people/{person}", other_statuses=(202,))
async def erase_person(call: Call, query: ErasureScope) -> Answer[Erasure]:
    """Erase their data from every Entity, and then them and their tokens. After a 202 it goes on by itself."""
    if empty := [key for key, value in call.request.query.items() if key != "wait" and not value]:
        raise UserError(f"`{empty[0]}` is empty. Leave it out to erase everything of theirs.")
    id = await call.site.fleet.actor(NAME, Privacy).accept(
        call.request.match_info["person"], query.conversation, query.entity, call.token.person
    )
    return await _awaited(call, id, query.wait)


@route("GET", "/api/erasures/{erasure}", other_statuses=(202,))
async def get_erasure(call: Call, query: ErasureWait) -> Answer[Erasure]:
    """How an erasure stands."""
    return await _awaited(call, call.request.match_info["erasure"], query.wait)


@route("GET", "/api/people/{person}/export")
async def export_person(call: Call) -> web.StreamResponse:
    """Their data from every Entity, as application/zip."""
    with scratch(call.site.home) as folder:
        person, path = call.request.match_info["person"], folder / "person"
        await call.site.fleet.actor(NAME, Privacy).export(person, path, call.token.person)
        return await send_zip(call.request, path, "person.zip")
