"""Recordings: their timelines, snapshots and ZIPs. Only resuming wakes the Entity."""

import asyncio
import re
import uuid
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import Field

from entities.api import messages
from entities.api.routing import Seq, Wait
from entities.api.transfers import send_zip
from entities.capabilities.recording import resuming, saving, snapshots, spans, timeline, zipping
from entities.capabilities.recording.masking import Mask
from entities.capabilities.recording.settings import Recorder
from entities.capabilities.recording.snapshots import Snapshot
from entities.capabilities.recording.spans import Recording
from entities.interface import (
    Conflict,
    Declaration,
    NotFound,
    Received,
    TurnEnded,
    Tx,
    inbox,
    require_declaration,
)
from entities.interface.routes import Answer, Call, Name, Shape, route, speaker
from entities.services.scratch import scratch
from entities.store import audit

_ALL = "/api/entities/{id}/recordings"
_ONE = _ALL + "/{number}"


class Paging(Shape):
    after: Seq = Field(0, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=500)


class Fork(Shape):
    conversation: Name | None = Field(None, description="A name that is not in use. Default: a new one.")
    person: Name | None = Field(None, description="Whose it becomes. Default: yours.")
    wait: Wait = 30


@dataclass(frozen=True, slots=True)
class Listed:
    number: int
    began_at: float
    ended_at: float | None
    events: int
    file: str | None
    """Its ZIP in the Entity's folder, once saved."""


@dataclass(frozen=True, slots=True)
class Recordings:
    enabled: bool
    recordings: list[Listed]


@dataclass(frozen=True, slots=True)
class Timeline:
    events: list[timeline.Moment]
    next: int | None


@dataclass(frozen=True, slots=True)
class Snapshots:
    snapshots: list[Snapshot]
    next: int | None


@dataclass(frozen=True, slots=True)
class Preview:
    snapshot: Snapshot
    tokens: int
    """An estimate for the messages."""
    messages: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Resumed:
    id: str
    status: inbox.Status
    conversation: str


def _listed(tx: Tx, recording: Recording) -> Listed:
    file = f"{saving.FOLDER}/{recording.file_name}" if recording.saved else None
    return Listed(
        recording.number, recording.began_at, recording.ended_at, spans.count_events(tx, recording), file
    )


def _number(call: Call, key: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := call.request.match_info[key]):
        raise NotFound(f"Recordings and snapshots go by numbers, unlike {text[:80]!r}.")
    return int(text)


async def _open(call: Call) -> tuple[Declaration, Recording]:
    id, number = call.entity, _number(call, "number")
    return await call.site.store.read(lambda tx: (require_declaration(tx, id), spans.find(tx, id, number)))


async def _turn(call: Call, recording: Recording) -> tuple[Received, TurnEnded]:
    if not recording.after_seq < (id := _number(call, "snapshot")) <= recording.last_seq:
        raise NotFound(f"Recording {recording.number} has no snapshot {id}.")
    return await call.site.store.read(snapshots.turn, recording.actor, id)


@route("GET", _ALL)
async def list_recordings(call: Call) -> Recordings:
    """The newest first. One whose `ended_at` is null still runs."""
    id = call.entity

    def read(tx: Tx) -> Recordings:
        enabled = require_declaration(tx, id).section(Recorder).enabled
        return Recordings(enabled, [_listed(tx, each) for each in spans.of_entity(tx, id)])

    return await call.site.store.read(read)


@route("POST", _ALL, status=201)
async def save_recording(call: Call) -> Listed:
    """End the running recording, save its ZIP in the Entity's folder, and begin the next."""
    id, store = call.entity, call.site.store
    if not (await store.read(require_declaration, id)).section(Recorder).enabled:
        raise Conflict(f"{id} is not being recorded. Set `session_recorder.enabled: true` for it.")
    if not (ended := await store.write(spans.cut, id)):
        raise Conflict("The running recording holds nothing yet.")
    await saving.save(call.site, recording := await store.read(spans.find, id, ended[0].number))
    return await store.read(lambda tx: _listed(tx, spans.find(tx, id, recording.number)))


@route("GET", _ONE + "/events")
async def list_recorded_events(call: Call, query: Paging) -> Timeline:
    """Its timeline, masked. `limit` counts events of the log, and a reply's calls are added to those."""
    entity, recording = await _open(call)
    events = await call.site.store.read(timeline.read, recording, query.after, query.limit + 1)
    page, mask = events[: query.limit], Mask.of(call.site, entity)
    shown = await asyncio.to_thread(list, timeline.moments(page, mask))
    return Timeline(shown, page[-1].seq if len(events) > query.limit else None)


@route("GET", _ONE + "/snapshots")
async def list_snapshots(call: Call, query: Paging) -> Snapshots:
    """One for each turn that ended, without its messages."""
    entity, recording = await _open(call)
    turns, next = await call.site.store.read(snapshots.turns, recording, query.after, query.limit)
    mask = Mask.of(call.site, entity)
    return Snapshots(await asyncio.to_thread(lambda: [Snapshot.of(*turn, mask) for turn in turns]), next)


@route("GET", _ONE + "/snapshots/{snapshot}")
async def preview_snapshot(call: Call) -> Preview:
    """The replay preview: the conversation as the model would read it then, masked. It changes nothing."""
    entity, recording = await _open(call)
    (received, end), mask = await _turn(call, recording), Mask.of(call.site, entity)
    history = await snapshots.history_at(call.site.store, recording.actor, end)
    shown = await asyncio.to_thread(lambda: [snapshots.shown(each, mask) for each in history.messages()])
    return Preview(Snapshot.of(received, end, mask), history.tokens, shown)


@route("POST", _ONE + "/snapshots/{snapshot}/resume", status=201)
async def resume_snapshot(call: Call, body: Fork) -> Answer[Resumed]:
    """Begin a new conversation with the snapshot's history. 202 if that has not happened within `wait` seconds."""
    _, recording = await _open(call)
    (_, end), id = await _turn(call, recording), uuid.uuid4().hex
    origin = speaker(call.token, body.person, body.conversation or f"resumed-{end.seq}-{id[:6]}")
    await call.site.store.read(resuming.require_new, recording.actor, origin)
    ticket = await messages.accept(call.site, recording.entity, id, "fork", {"snapshot": end.seq}, origin)
    outcome = await messages.outcome(call.site, call.feeds, ticket, body.wait)
    if outcome.status == "failed":
        raise Conflict(outcome.error)
    return Answer(Resumed(id, outcome.status, origin.conversation), 201 if outcome.ended else 202)


@route("GET", _ONE + "/zip")
async def download_recording(call: Call) -> web.StreamResponse:
    """Its ZIP, made anew. A running recording goes on."""
    entity, recording = await _open(call)
    with scratch(call.site.home) as folder:
        await zipping.write(call.site, entity, recording, path := folder / "recording")
        about = {"recording": recording.number}
        await call.site.store.write(
            audit.record, "recording.exported", entity.id, after=about, entity=entity.id
        )
        return await send_zip(call.request, path, recording.file_name)
