"""A recording as a ZIP of JSON."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from entities.base.messages import Message
from entities.capabilities.recording import snapshots, spans, timeline
from entities.capabilities.recording.masking import Mask
from entities.capabilities.recording.settings import Recorder
from entities.capabilities.recording.spans import Recording
from entities.interface import Declaration, Event, Services, TurnEnded, Tx, to_json
from entities.services.history import History

FORMAT = 1


async def write(site: Services, entity: Declaration, recording: Recording, path: Path) -> None:
    mask, total = Mask.of(site, entity), await site.store.read(spans.count_events, recording)
    held = await site.store.read(_latest, recording, entity.section(Recorder).max_events)
    first_ends: dict[tuple[str, str], TurnEnded] = {}
    event_count = snapshot_count = 0

    def lines(events: list[Event]) -> bytes:
        return "".join(to_json(asdict(moment)) + "\n" for moment in timeline.moments(events, mask)).encode()

    path.touch(0o600)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        with archive.open(_dated("events.jsonl"), "w", force_zip64=True) as file:
            async for events in timeline.read_all(site.store, held):
                file.write(await asyncio.to_thread(lines, events))
                event_count += len(events)
                for event in events:
                    if isinstance(event, TurnEnded):
                        first_ends.setdefault((event.owner, event.conversation), event)
        with archive.open(_dated("snapshots.json"), "w", force_zip64=True) as file:
            file.write(b"[")
            for first in first_ends.values():
                async for snapshot in _snapshots(site, held, first, mask):
                    file.write(b"," * bool(snapshot_count) + b"\n" + to_json(snapshot).encode())
                    snapshot_count += 1
            file.write(b"\n]\n")
        metadata = {
            "format": FORMAT,
            "release": version("populace"),
            "entity": entity.id,
            "recording": recording.number,
            "began_at": recording.began_at,
            "ended_at": recording.ended_at,
            "events": event_count,
            "events_left_out": total - event_count,
            "snapshots": snapshot_count,
        }
        archive.writestr("metadata.json", to_json(metadata) + "\n")


def _dated(name: str) -> ZipInfo:
    member = ZipInfo(name, time.localtime()[:6])
    member.compress_type, member.external_attr = ZIP_DEFLATED, 0o600 << 16
    return member


def _latest(tx: Tx, recording: Recording, count: int) -> Recording:
    sql = "SELECT seq FROM events WHERE actor = ? AND seq > ? AND seq <= ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
    before = tx.value(sql, recording.actor, recording.after_seq, recording.last_seq, count)
    return replace(recording, after_seq=before or recording.after_seq)


async def _snapshots(
    site: Services, recording: Recording, first: TurnEnded, mask: Mask
) -> AsyncIterator[dict[str, Any]]:
    """Those of one conversation. Each lists only what the one before lacks, or the size would grow as a square."""
    history, earlier, earlier_id = History(), list[Message](), None
    async for event in snapshots.leading_up_to(site.store, recording.actor, first, recording.last_seq):
        progress = history.progress
        history.apply(event)
        if not (
            isinstance(event, TurnEnded) and progress and not history.progress and event.seq >= first.seq
        ):
            continue
        messages = history.messages()
        shorter = min(len(earlier), len(messages))
        kept = next((at for at in range(shorter) if earlier[at] is not messages[at]), shorter)
        yield asdict(snapshots.Snapshot.of(progress.received, event, mask)) | {
            "tools_used": progress.tools_used,
            "continues": earlier_id,
            "messages_kept": kept,
            "messages_added": [snapshots.shown(message, mask) for message in messages[kept:]],
        }
        earlier, earlier_id = messages, event.seq
