"""What each Entity may use, and calling those tools from outside a conversation."""

import asyncio
import math
import uuid
from base64 import b64encode
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from entities.api import messages
from entities.api.access import speaker
from entities.api.routing import Answer, Call, Name, Shape, route
from entities.base import attachments
from entities.base.events import Said, ToolFinished, decode
from entities.base.messages import Image
from entities.base.origin import CALLS
from entities.catalog import grants
from entities.catalog.grants import Holder, View
from entities.gates.sealing import seal
from entities.runtime.entity import Entity
from entities.store import log
from entities.store.actors import entity_actor
from entities.store.declarations import require_entity
from entities.store.inbox import CALL


class Granted(Shape):
    grants: list[str] = Field(max_length=10_000)


class Asking(Shape):
    grant: Name
    limit: int = Field(1000, ge=1, le=10_000)
    after: Name | None = None


class ToolRequest(Shape):
    tool: Name
    arguments: dict[str, Any] = {}
    id: Name | None = Field(None, description="The same id again gives the same result, and runs nothing.")


@dataclass(frozen=True, slots=True)
class Holders:
    entities: list[str]
    holders: list[Holder]


@dataclass(frozen=True, slots=True)
class Described:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Registry:
    tools: list[Described]


@dataclass(frozen=True, slots=True)
class SentFile:
    name: str
    media_type: str
    data: str
    """Base64."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False
    said: str = ""
    """With `files`, what the tool would have sent to a chat."""
    files: tuple[SentFile, ...] = ()


@route("GET", "/api/entities/{id}/tools", "player")
async def get_grants(call: Call) -> Answer[View]:
    """Its grants, and all that the caller could grant. The ETag goes into If-Match."""
    view = await call.site.store.read(
        grants.view, call.entity, role=call.token.role, person=call.token.person
    )
    return Answer(view, headers={"ETag": view.etag})


@route("PUT", "/api/entities/{id}/tools", "player")
async def put_grants(call: Call, body: Granted) -> Answer[View]:
    """Replace the whole set. A revocation holds from the next tool call."""
    view = await call.site.store.write(
        grants.replace,
        call.entity,
        body.grants,
        role=call.token.role,
        person=call.token.person,
        if_match=call.request.headers.get("If-Match"),
    )
    return Answer(view, headers={"ETag": view.etag})


@route("GET", "/api/grants")
async def list_holders(call: Call, query: Asking) -> Holders:
    """Who can use this."""
    found = await call.site.store.read(grants.holders, query.grant, limit=query.limit, after=query.after)
    return Holders([holder.entity for holder in found], found)


@route("GET", "/api/entities/{id}/registry")
async def list_tools(call: Call) -> Registry:
    """The tools that its model would be offered now. This wakes it."""
    await call.site.store.read(require_entity, call.entity)
    entity = call.site.fleet.actor(entity_actor(call.entity), Entity)
    specs = await entity.tools(speaker(call.token, None, "main"))
    return Registry([Described(spec.name, spec.description, dict(spec.parameters)) for spec in specs])


@route("POST", "/api/entities/{id}/calls")
async def call_tool(call: Call, body: ToolRequest) -> ToolResult:
    """Run one tool through the same gates as the model's calls. One that needs approval is denied.

    The call is the turn `id` of the conversation `calls/<id>`, and is cancelled as any message is.
    """
    id = body.id or uuid.uuid4().hex
    origin = speaker(call.token, None, CALLS + id)
    request = {"tool": body.tool, "arguments": await seal(call.site, call.entity, body.tool, body.arguments)}
    ticket = await messages.accept(call.site, call.entity, id, CALL, request, origin)
    outcome = await messages.outcome(call.site, call.feeds, ticket, math.inf)
    entries = await call.site.store.read(
        log.read,
        ticket.actor,
        after=ticket.after_seq,
        limit=100,
        owner=ticket.owner,
        conversation=ticket.conversation,
    )
    said, files, folder = "", [], call.site.home.folder(call.entity)
    for event in (decode(entry.body) for entry in entries):
        if isinstance(event, Said):
            said += event.text
            for file in event.files:
                data = await asyncio.to_thread(attachments.read, folder, file.id)
                files.append(SentFile(file.name, file.media_type, b64encode(data).decode()))
        elif isinstance(event, ToolFinished):
            return ToolResult(event.text, event.images, event.is_error, said, tuple(files))
    return ToolResult(outcome.error or f"The call was {outcome.status}.", is_error=True)


get_npc_grants, put_npc_grants = (replace(it, path="/api/npcs/{id}/tools") for it in (get_grants, put_grants))
