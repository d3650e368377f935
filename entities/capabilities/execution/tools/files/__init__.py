"""Reading, writing and searching the workspace."""

import asyncio
from collections.abc import Callable
from posixpath import normpath
from typing import Annotated, ClassVar

from pydantic import Field

from entities.capabilities.execution.client import execution, lacks, offer
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.survey import Query
from entities.capabilities.execution.tools.files import edit, patch, review
from entities.capabilities.execution.tools.files.page import read_page
from entities.capabilities.execution.workspace import MAX_FILE_BYTES, names_credentials
from entities.interface import Arguments, Context, Family, Refused, Result, Switch, ToolError, tool

_MAX_LISTED = 1000
_MAX_MATCH_CHARS = 300
_FEW_MATCHES = 20
_FOOTER_CHARS = 200
_IGNORED = "What git would ignore is searched only if you name its folder."

PathText = Annotated[str, Field(max_length=4096)]
Text = Annotated[str, Field(max_length=MAX_FILE_BYTES // 4)]


class FilesSettings(Switch):
    path: ClassVar[str] = "tools.files"


class AtPath(Arguments):
    path: PathText


class Read(AtPath):
    start_line: int = Field(1, ge=1)
    end_line: int | None = Field(None, ge=1)
    offset: int | None = Field(None, ge=0, lt=2**62, description="In bytes.")
    max_bytes: int = Field(48_000, ge=16, le=2**20)


class Content(AtPath):
    content: Text


class Edit(AtPath):
    old: str = Field(min_length=1, max_length=500_000)
    new: Text
    replace_all: bool = False


class Patch(AtPath):
    unified_diff: Text


class Folder(Arguments):
    path: PathText = "."


class Search(Arguments):
    pattern: str = Field(min_length=1, max_length=1000, description="Such as *.py")
    directory: PathText = "."


class Grep(Folder):
    pattern: str = Field(min_length=1, max_length=1000, description="A regular expression.")
    glob: str | None = Field(None, max_length=1000)
    ignore_case: bool = False
    context: int | None = Field(None, ge=0, le=20, description="Lines around each match.")


def _path(arguments: AtPath | Folder | Search) -> str:
    return arguments.directory if isinstance(arguments, Search) else arguments.path


def _gate(ctx: Context, arguments: AtPath | Folder | Search) -> None:
    """Refuses what the path's text gives away, before anyone is asked to approve it. Links are checked on use."""
    path = _path(arguments)
    parts = normpath(path).split("/")
    if parts[0] in ("..", "~"):
        raise Refused(f"{path} is outside the workspace.")
    if names_credentials(parts):
        raise Refused(f"{path} holds credentials.")


def _subject(arguments: AtPath | Folder | Search) -> str:
    return normpath(_path(arguments))


@tool(Read, on_host=True, repeatable=True, gate=_gate, subject=_subject)
async def read_file(ctx: Context, read: Read) -> Result:
    """Read a file, with line numbers added, or look at an image."""
    if read.end_line is not None and read.end_line < read.start_line:
        raise ToolError("end_line is before start_line.")
    room = read.max_bytes
    if (
        cap := ctx.entity.performance.max_tool_output_chars
    ):  # or the tool runner would cut out the page's middle
        room = min(room, max(cap - _FOOTER_CHARS, _FOOTER_CHARS))
    place = read.start_line, read.end_line, read.offset
    return await read_page(execution(ctx), read.path, room, *place, ctx.redactor)


@tool(Content, on_host=True, gate=_gate, subject=_subject)
async def write_file(ctx: Context, write: Content) -> str:
    """Create or overwrite a file."""
    data = write.content.encode()
    old = await execution(ctx).read_chunk(write.path, 0, len(data) + 2)
    await execution(ctx).write(write.path, data)
    if old and old.size == len(old.data) and old.data.rstrip(b"\r\n") == data.rstrip(b"\r\n"):
        return f"No line changed: {write.path} already had this text. To change it, write different text."
    error = await asyncio.to_thread(review.new_syntax_error, write.path, None, data)
    return f"Wrote {write.path} ({len(data):,} bytes).\n{error}".rstrip()


@tool(Content, on_host=True, gate=_gate, subject=_subject)
async def append_file(ctx: Context, write: Content) -> str:
    """Add text to the end of a file."""
    data = write.content.encode()
    await execution(ctx).append(write.path, data)
    return f"Added {len(data):,} bytes to {write.path}."


@tool(Edit, on_host=True, gate=_gate, subject=_subject)
async def edit_file(ctx: Context, change: Edit) -> str:
    """Replace the exact text `old` with `new` in a file."""

    def edited(data: bytes | None) -> bytes:
        if data is None:
            raise ToolError(f"{change.path}: no such file. Make it with write_file.")
        return edit.replace(data, change.old, change.new, change.replace_all)

    return await _change(ctx, change.path, edited)


@tool(Patch, on_host=True, gate=_gate, subject=_subject)
async def apply_patch(ctx: Context, change: Patch) -> str:
    """Apply a unified diff to one file."""
    return await _change(ctx, change.path, lambda old: patch.apply(old, change.unified_diff))


@tool(Folder, on_host=True, repeatable=True, gate=_gate, subject=_subject)
async def list_directory(ctx: Context, folder: Folder) -> str:
    """List a folder."""
    entries = await execution(ctx).entries(folder.path)
    marks = {"folder": "/", "link": "@", "other": ""}
    lines = [
        entry.name + marks.get(entry.kind, f" ({entry.size:,} bytes)") for entry in entries[:_MAX_LISTED]
    ]
    return _listing(lines, len(entries) > _MAX_LISTED, "[The folder is empty.]")


@tool(Search, on_host=True, repeatable=True, gate=_gate, subject=_subject)
async def search_files(ctx: Context, search: Search) -> str:
    """Find files by name."""
    findings = await execution(ctx).survey(
        Query("names", search.directory, search.pattern, limit=_MAX_LISTED)
    )
    return _listing(
        [found.path for found in findings.found],
        findings.truncated,
        f"[No file's name matches. {_IGNORED}]",
        findings.unread,
    )


@tool(Grep, on_host=True, repeatable=True, gate=_gate, subject=_subject)
async def grep_files(ctx: Context, grep: Grep) -> str:
    """Find text inside files."""
    regex = f"(?i){grep.pattern}" if grep.ignore_case else grep.pattern
    context = 2 if grep.context is None else grep.context
    findings = await execution(ctx).survey(Query("lines", grep.path, grep.glob, regex, context=context))
    shown = [found for found in findings.found if not found.is_context]
    if grep.context or len(shown) <= _FEW_MATCHES:
        shown = findings.found
    lines = []
    for found in shown:
        mark = "-" if found.is_context else ":"
        # Redact before cutting, since half of a secret is no longer recognised.
        lines.append(f"{found.path}{mark}{found.line}{mark} {ctx.redactor(found.text)[:_MAX_MATCH_CHARS]}")
    return _listing(lines, findings.truncated, f"[No line matches. {_IGNORED}]", findings.unread)


async def _change(ctx: Context, path: str, change: Callable[[bytes | None], bytes | None]) -> str:
    report = f"Removed {path}."

    def reviewed(old: bytes | None) -> bytes | None:
        nonlocal report
        if (new := change(old)) is not None:
            lines = review.changed_lines(old, new, ctx.redactor) if old else ""
            parts = [
                f"Changed {path} (now {len(new):,} bytes).",
                lines,
                review.new_syntax_error(path, old, new),
            ]
            report = "\n".join(filter(None, parts))
        return new

    await execution(ctx).update(path, reviewed)
    return report


def _listing(lines: list[str], truncated: bool, empty: str, unread: int = 0) -> str:
    more = [f"[Only the first {len(lines)} are shown. Narrow the search.]"] * truncated
    missed = [f"[Not searched, being unreadable or UTF-16: {unread} of the files and folders.]"] * bool(
        unread
    )
    return "\n".join([*(lines or [empty]), *more, *missed])


FAMILY = Family(
    "Read, write and search files in the workspace.",
    [read_file, write_file, append_file, edit_file, apply_patch, list_directory, search_files, grep_files],
    switch=FilesSettings,
    sections=[ExecutionSettings],
    offer=offer,
    lacks=lacks,
    in_order=True,
)
