"""Walks a workspace's sources to find names, match lines or take digests.

It runs in a process of its own, since a regular expression can take for ever and no thread can be stopped.
"""

import json
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from hashlib import file_digest
from typing import TYPE_CHECKING, Any, Literal

from entities.capabilities.execution.workspace import (
    Entry,
    Forbidden,
    Place,
    Workspace,
    list_folder,
    printable,
)

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

GENERATED = [
    *(".git", ".hg", ".venv", "node_modules", "__pycache__", "*.pyc", "*.egg-info", ".coverage", ".DS_Store"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".cache", "/.local", ".staged-*"),
]
"""Ignored even where there is no .gitignore."""

_MAX_DEPTH = 64
_MAX_LINE_BYTES = 2**20
_MAX_SHOWN_CHARS = 2000
_MAX_HASHED_BYTES = 16 * 2**20

Rules = list[tuple[int, "GitIgnoreSpec"]]
"""Each set of ignore rules, the deepest first, with the depth of its folder."""

Counting = Callable[[], AbstractContextManager[None]]
"""Passes over what can't be read, and counts it."""


@dataclass(frozen=True, slots=True)
class Query:
    want: Literal["names", "lines", "digests"]
    path: str = "."
    glob: str | None = None
    """As in .gitignore: with no slash it matches a name at any depth."""
    regex: str = ""
    skip: list[str] = field(default_factory=list)
    limit: int = 200
    context: int = 0
    """Lines before and after each that matches. They don't count against `limit`."""


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    line: int = 0
    text: str = ""
    is_context: bool = False


@dataclass(frozen=True, slots=True)
class Findings:
    found: list[Found]
    truncated: bool
    unread: int = 0
    """Files and folders that may not be opened, and files of UTF-16."""


def survey(workspace: Workspace, query: Query) -> Findings:
    kept, room, unread = [], query.limit, 0

    @contextmanager
    def counting() -> Iterator[None]:
        nonlocal unread
        try:
            yield
        except (OSError, UnicodeError) as error:
            unread += not isinstance(error, FileNotFoundError)

    for found in _found(workspace, query, counting):
        if (room := room - (not found.is_context)) < 0:
            break
        kept.append(found)
    return Findings(kept, room < 0, unread)


def _found(workspace: Workspace, query: Query, counting: Counting) -> Iterator[Found]:
    regex = re.compile(query.regex)
    glob = _spec([query.glob.removeprefix("./")]) if query.glob else None
    with workspace.find(query.path) as start:
        for place, entry in _sources(workspace, start, _spec([*GENERATED, *query.skip]), counting):
            ways = (place.parts, place.parts[len(start.parts) :] or place.parts[-1:])
            if glob is not None and not any(glob.match_file("/".join(way)) for way in ways):
                continue
            path = printable("/".join(place.parts))
            with counting():
                if query.want == "names":
                    yield Found(path)
                elif query.want == "digests":
                    yield Found(path, text=_digest(place, entry))
                elif entry.kind == "file":
                    yield from _lines(place, path, regex, query.context)


def _sources(
    workspace: Workspace, start: Place, skip: "GitIgnoreSpec", counting: Counting
) -> Iterator[tuple[Place, Entry]]:
    def walk(top: Place, rules: Rules) -> Iterator[tuple[Place, Entry]]:
        with top.enter() as folder:
            with suppress(OSError), Place(folder, ".gitignore", ()).open() as file:
                lines = file.read(_MAX_LINE_BYTES).decode("utf-8-sig", "replace").splitlines()
                rules = [(len(top.parts), _spec([line for line in lines if _is_valid(line)])), *rules]
            for entry in list_folder(folder):
                place = Place(folder, entry.name, (*top.parts, entry.name))
                if workspace.protects(place.parts) or _ignored(place, entry, rules):
                    continue
                if entry.kind != "folder":
                    yield place, entry
                elif len(place.parts) < _MAX_DEPTH:
                    with counting():
                        yield from walk(place, rules)

    try:
        yield from walk(start, [(len(start.parts), skip)])
    except NotADirectoryError:
        yield start, Entry(start.name, "file", 0)


def _ignored(place: Place, entry: Entry, rules: Rules) -> bool:
    for depth, spec in rules:
        path = "/".join(place.parts[depth:]) + ("/" if entry.kind == "folder" else "")
        if (verdict := spec.check_file(path).include) is not None:
            return verdict
    return False


def _spec(patterns: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def _is_valid(pattern: str) -> bool:
    with suppress(ValueError, re.error):
        _spec([pattern])
        return True
    return False


def _lines(place: Place, path: str, regex: re.Pattern[str], context: int) -> Iterator[Found]:
    with place.open() as file:
        if file.read(2) in (b"\xff\xfe", b"\xfe\xff"):
            raise UnicodeError
        file.seek(0)
        number, after, before = 1, 0, deque[Found](maxlen=context)
        while (raw := file.readline(_MAX_LINE_BYTES)) and b"\0" not in raw:
            line = raw.decode("utf-8-sig", "replace").rstrip("\r\n")
            if match := regex.search(line):
                start = max(0, match.start() - 100) if len(line) > _MAX_SHOWN_CHARS else 0
                yield from (*before, Found(path, number, line[start : start + _MAX_SHOWN_CHARS]))
                before.clear()
                after = context
            elif after:
                yield Found(path, number, line[:_MAX_SHOWN_CHARS], is_context=True)
                after -= 1
            elif context:
                before.append(Found(path, number, line[:_MAX_SHOWN_CHARS], is_context=True))
            number += raw.endswith(b"\n")


def _digest(place: Place, entry: Entry) -> str:
    """Its last word is the kind of file."""
    if entry.kind == "link":
        return f"{printable(os.readlink(place.name, dir_fd=place.folder))} link"
    with place.open() as file:
        status = os.fstat(file.fileno())
        kind = "executable" if status.st_mode & 0o100 else "plain"
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} bytes at {status.st_mtime_ns} {kind}"
        return f"{file_digest(file, 'sha256').hexdigest()} {kind}"


def main() -> None:
    request = json.load(sys.stdin)
    query = Query(**request["query"])
    reply: dict[str, Any]
    try:
        reply = asdict(survey(Workspace(**request["workspace"]), query))
    except Forbidden as error:
        reply = {"refused": str(error)}
    except OSError as error:
        reply = {"error": f"{query.path}: {error.strerror}."}
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        reply = {"error": f"The pattern or path is not valid: {error}."}
    json.dump(reply, sys.stdout)
