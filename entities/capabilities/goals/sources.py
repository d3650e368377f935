"""The workspace's sources: their digest, and how they differ from when a goal began.

It runs no git. So it works in any folder, leaves the index alone, and shows the goal's changes apart from those
that were there before.
"""

import asyncio
import gzip
import json
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from io import StringIO
from typing import NamedTuple

from entities.capabilities.execution.client import execution
from entities.capabilities.execution.line_diff import hunks
from entities.capabilities.goals import rows
from entities.capabilities.goals.folder import Folder
from entities.capabilities.goals.record import PROGRESS_FOLDER, FileChange, FileChanges
from entities.capabilities.goals.rules import Inspection
from entities.interface import Context, ToolError

MAX_TEXT_BYTES = 256 * 2**10
MAX_COPIED_FILES = 10_000
MAX_COPIED_CHARS = 32 * 2**20
MAX_COMPARED_FILES = 200
MAX_DIFF_CHARS = 2**20
_READ_AT_ONCE = 16
_PAST_THE_LIMIT = "past the limit of the diff"


class Original(NamedTuple):
    """A file as it was when the goal began. The default stands for none."""

    digest: str | None = None
    text: str | None = ""
    """None if it was binary, or past the limits."""


class Sources:
    def __init__(self, ctx: Context, folder: Folder, task_id: str) -> None:
        self._ctx, self._folder, self._task_id = ctx, folder, task_id
        self._name = f"baselines/{task_id}.json.gz"

    async def digest(self) -> str:
        return await self._digest(await self._fingerprint())

    async def keep_baseline(self) -> list[str]:
        """Copy the sources, unless that was done. Return their paths as they now are."""
        files = await self._fingerprint()
        if await asyncio.to_thread((self._folder.root / self._name).exists):
            return list(files)
        paths, room = list(files)[:MAX_COPIED_FILES], MAX_COPIED_CHARS
        texts: dict[str, str | None] = {}
        while paths and room > 0:
            some, paths = paths[:_READ_AT_ONCE], paths[_READ_AT_ONCE:]
            texts |= zip(some, await asyncio.gather(*map(self._text, some)), strict=True)
            room -= sum(len(texts[path] or "") for path in some)
        baseline = {path: (digest, texts.get(path)) for path, digest in files.items()}
        await asyncio.to_thread(
            lambda: self._folder.put(self._name, gzip.compress(json.dumps(baseline).encode(), 1))
        )
        return list(files)

    def drop_baseline(self) -> None:
        with suppress(OSError):
            (self._folder.root / self._name).unlink()

    async def originals(self) -> tuple[dict[str, str], dict[str, Original]]:
        """The digest of each source now, and the original of each that was added, changed or deleted."""
        return await self._originals(await self._fingerprint())

    async def _originals(self, files: dict[str, str]) -> tuple[dict[str, str], dict[str, Original]]:
        if (baseline := await asyncio.to_thread(self._baseline)) is None:
            return files, {}
        files = dict(files)
        for path in sorted(baseline.keys() - files.keys())[:MAX_COPIED_FILES]:
            with suppress(ToolError):  # it may be there still, and only ignored
                data = await execution(self._ctx).read(path)
                files[path] = f"{sha256(data).hexdigest()} {_kind(baseline[path].digest)}"
        every = {path: baseline.get(path, Original()) for path in sorted(baseline.keys() | files.keys())}
        return files, {path: old for path, old in every.items() if _differs(old.digest, files.get(path))}

    async def inspect(self) -> Inspection:
        """What the diff's lines can't show is named before it, where `git apply` passes over it."""
        files, changed = await self._originals(sources := await self._fingerprint())
        changes, diff, named = FileChanges(total=len(changed)), "", []
        # New files come last, so that a flood of them does not push out an edit.
        for path, old in sorted(changed.items(), key=lambda each: each[1].digest is None):
            change = FileChange(path=path, kind="modified", digest=files.get(path, "")[:16])
            change.kind = "added" if old.digest is None else "modified" if path in files else "deleted"
            if len(changes.files) < MAX_COMPARED_FILES:
                patch = await self._patch(change, old, _kind(files.get(path)))
                if len(diff) + len(patch) > MAX_DIFF_CHARS:
                    patch, change.note = "", _PAST_THE_LIMIT
                diff += patch
                changes.files.append(change)
                changes.added += change.added or 0
                changes.removed += change.removed or 0
            else:
                change.note = _PAST_THE_LIMIT
            named += [f"# {_quoted(path)}: {change.kind}, {change.note}\n"] if change.note else []
        return Inspection(await self._digest(sources), changes, self._ctx.redactor("".join(named) + diff))

    async def _patch(self, change: FileChange, old: Original, kind: str) -> str:
        if "link" in (was := _kind(old.digest), kind):
            change.note = "a symbolic link"
            return ""
        new = "" if change.kind == "deleted" else await self._text(change.path)
        if old.text is None or new is None:
            change.note = "binary or too large to compare"
            return ""
        patch = await asyncio.to_thread(_compare, change, old.text, new)
        change.note = "" if patch else "no line differs" if new else "empty"
        if {was, kind} == {"plain", "executable"} or (old.digest is None and kind == "executable"):
            change.note = "made executable" if kind == "executable" else "no longer executable"
        return patch

    async def _digest(self, files: Mapping[str, str]) -> str:
        goal = await self._ctx.site.store.read(rows.load, self._ctx.entity.id, self._task_id)
        state = [files, goal.world_edits] if goal.world_edits else files
        return sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:32]

    async def _fingerprint(self) -> dict[str, str]:
        files = await execution(self._ctx).fingerprint([f"/{PROGRESS_FOLDER}/"])
        for path in await self._ctx.site.store.read(rows.progress_files, self._ctx.entity.id):
            files.pop(path, None)
        return files

    async def _text(self, path: str) -> str | None:
        with suppress(ToolError, UnicodeDecodeError):
            data = await execution(self._ctx).read(path, MAX_TEXT_BYTES)
            return None if b"\0" in data else data.decode()
        return None

    def _baseline(self) -> dict[str, Original] | None:
        with suppress(OSError, EOFError, ValueError):
            kept = json.loads(gzip.decompress((self._folder.root / self._name).read_bytes()))
            return {path: Original(*original) for path, original in dict(kept).items()}
        return None


def _kind(digest: str | None) -> str:
    return (digest or "").rpartition(" ")[2]


def _differs(old: str | None, new: str | None) -> bool:
    """A stored baseline may lack the kinds of its files."""
    return old not in (new, new and new.rpartition(" ")[0])


def _quoted(path: str) -> str:
    return path if path.isprintable() else json.dumps(path, ensure_ascii=False)


def _compare(change: FileChange, old: str, new: str) -> str:
    """Count the lines in `change`, and return its part of a unified diff."""
    source = "/dev/null" if change.kind == "added" else _quoted(f"a/{change.path}")
    target = "/dev/null" if change.kind == "deleted" else _quoted(f"b/{change.path}")
    lines = list(hunks(list(StringIO(old)), list(StringIO(new)), 3, "\n"))
    change.added, change.removed = (sum(line[0] == sign for line in lines) for sign in "+-")
    heading = f"--- {source}\n+++ {target}\n" if lines else ""
    return heading + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
