"""Downloading a file that an event names, and deleting a person's files."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from entities.api.access import readable
from entities.api.routing import Call, Name, Shape, route
from entities.base import attachments
from entities.base.errors import NotFound
from entities.base.events import decode
from entities.store import log
from entities.store.actors import entity_actor


@route("GET", "/api/entities/{id}/events/{seq}/files/{file}", "guest")
async def get_file(call: Call) -> web.Response:
    """One of the `files` of a `message`, `said` or `notice` event, for whoever may read that event."""
    entity, seq, id = call.entity, call.request.match_info["seq"], call.request.match_info["file"]
    after = int(seq) - 1 if seq.isdecimal() and len(seq) < 18 else 0
    entries = await call.site.store.read(
        log.read, entity_actor(entity), after=after, limit=1, owner=readable(call.token, None)
    )
    files = [
        file
        for entry in entries
        if str(entry.seq) == seq
        for file in getattr(decode(entry.body), "files", ())
    ]
    if (file := next((file for file in files if file.id == id), None)) is None:
        raise NotFound("That event has no such file.")
    headers = {
        "Content-Type": file.media_type,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        # A file may be a page with a script in it, which must never run as the bridge's own.
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    data = await asyncio.to_thread(attachments.read, call.site.home.folder(entity), id)
    return web.Response(body=data, headers=headers)


class Whose(Shape):
    person: Name | None = None


@route("DELETE", "/api/entities/{id}/files", "guest")
async def delete_files(call: Call, query: Whose) -> dict[str, str]:
    """All that the caller, or for an Operator any `person`, sent or was sent. That frees their quota."""
    person = readable(call.token, query.person) or call.token.person
    await asyncio.to_thread(attachments.delete_all, call.site.home.folder(call.entity), person)
    return {"person": person}
