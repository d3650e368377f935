"""The workspace's sources: their digest, and how they differ from when a goal began.

It runs no git. So it works in any folder, leaves the index alone, and shows the goal's changes apart from those
that were there before.
"""

import asyncio
import gzip
import json
from collections.abc import Mapping
from contextlib import suppress
from difflib import unified_diff
from hashlib import sha256
from io import StringIO

from entities.capabilities.execution.client import execution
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

Baseline = dict[str, tuple[str, str | None]]
"""Each file's digest and, within the limits, its text."""


class Sources:
    def __init__(self, ctx: Context, folder: Folder, task_id: str) -> None:
        self._ctx, self._folder, self._task_id = ctx, folder, task_id
        self._name = f"baselines/{task_id}.json.gz"

    async def digest(self) -> str:
        return await self._digest(await self._fingerprint())

    async def keep_baseline(self) -> None:
        """Copy the sources, unless that was done."""
        if await asyncio.to_thread((self._folder.root / self._name).exists):
            return
        files = await self._fingerprint()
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

    def drop_baseline(self) -> None:
        with suppress(OSError):
            (self._folder.root / self._name).unlink()

    async def inspect(self) -> Inspection:
        files = await self._fingerprint()
        if (baseline := await asyncio.to_thread(self._baseline)) is None:
            return Inspection(await self._digest(files), FileChanges())
        before = {path: digest for path, (digest, _) in baseline.items()}
        paths = sorted(path for path in before.keys() | files.keys() if before.get(path) != files.get(path))
        changes, diff = FileChanges(total=len(paths)), ""
        for path in paths[:MAX_COMPARED_FILES]:
            change = FileChange(path=path, kind="modified", digest=files.get(path, "")[:16])
            old, new = baseline.get(path, ("", ""))[1], await self._text(path) if path in files else ""
            change.kind = "added" if path not in before else "modified" if path in files else "deleted"
            if old is not None and new is not None:
                patch = await asyncio.to_thread(_compare, change, old, new)
                diff += patch if len(diff) + len(patch) <= MAX_DIFF_CHARS else ""
            changes.files.append(change)
            changes.added += change.added or 0
            changes.removed += change.removed or 0
        return Inspection(await self._digest(files), changes, self._ctx.redactor(diff))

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

    def _baseline(self) -> Baseline | None:
        with suppress(OSError, EOFError, ValueError):
            return dict(json.loads(gzip.decompress((self._folder.root / self._name).read_bytes())))
        return None


def _compare(change: FileChange, old: str, new: str) -> str:
    """Count the lines in `change`, and return its part of a unified diff."""
    source = "/dev/null" if change.kind == "added" else f"a/{change.path}"
    target = "/dev/null" if change.kind == "deleted" else f"b/{change.path}"
    lines = list(unified_diff(list(StringIO(old)), list(StringIO(new)), source, target))
    change.added, change.removed = (sum(line[0] == sign for line in lines[2:]) for sign in "+-")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
