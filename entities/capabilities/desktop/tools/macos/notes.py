"""The tool `apple_notes`. Notes keeps HTML, and the model reads and writes Markdown."""

import asyncio
import html
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Self

from pydantic import Field, model_validator

from entities.capabilities.desktop.client import SECONDS, Line, ask, require
from entities.capabilities.desktop.tools.macos.policy import NOTES_NEEDS, NOTES_READING, judge
from entities.capabilities.execution.client import execution
from entities.interface import Answer, Arguments, Context, excerpt, missing_extra, tool

MAX_NOTES = 500
_LISTED = 50
_EXPORT_SECONDS = 600


class NoteErrand(Arguments):
    action: str = Field(json_schema_extra={"enum": list(NOTES_NEEDS)})
    note_id: Line | None = None
    title: Line | None = Field(
        None, description="Finds the note. With a note_id, edit makes it the new title."
    )
    note_number: int | None = Field(None, ge=1, description="For view: its place in the list.")
    folder: Line | None = None
    body: str | None = Field(None, max_length=200_000, description="Without the title. edit replaces it all.")
    query: Line | None = None
    target_folder: Line | None = None
    output_dir: Line = Field("notes", description="In the workspace.")
    as_markdown: bool = True
    limit: int | None = Field(None, ge=1, le=MAX_NOTES)
    offset: int = Field(0, ge=0, description="To read on in a long note.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.action not in NOTES_NEEDS:
            raise ValueError(f"action must be one of {', '.join(NOTES_NEEDS)}")
        require(self, self.action, NOTES_NEEDS[self.action])
        if self.note_number and self.action != "view":
            raise ValueError("note_number is only for view, since numbers shift. Give the note_id")
        names_one = self.note_id or self.title or self.note_number
        if self.action in ("view", "edit", "append", "delete", "move") and not names_one:
            raise ValueError(f"{self.action} needs note_id or title")
        return self

    def only_reads(self) -> bool:
        return self.action in NOTES_READING


def lacks_markdown() -> str | None:
    return missing_extra("macos", "Reading notes as Markdown")


@tool(
    NoteErrand,
    on_host=True,
    untrusted=True,
    gate=lambda ctx, errand: judge(ctx, f"notes.{errand.action}"),
    subject=lambda errand: errand.action,
)
async def apple_notes(ctx: Context, errand: NoteErrand) -> Answer:
    """Read and write the notes in a Mac's Notes app, as Markdown."""
    exporting = errand.action == "export"
    request = errand.model_dump(exclude_none=True, exclude={"body"})
    request |= {
        "action": f"notes.{errand.action}",
        "limit": errand.limit or (MAX_NOTES if exporting else _LISTED),
    }
    if errand.body is not None:
        request["html"] = await asyncio.to_thread(_to_html, errand.body, errand.as_markdown)
    answer: dict[str, Any] = await ask(ctx, "mac", request, _EXPORT_SECONDS if exporting else SECONDS)
    missing = errand.as_markdown and lacks_markdown()
    markdown = errand.as_markdown and not missing
    remark = {"remark": f"This is plain text. {missing}"} if missing else {}
    if errand.action == "view":
        heading = "".join(
            f"{key}: {value}\n" for key, value in {"note_id": answer["note_id"], **remark}.items()
        )
        return excerpt(
            ctx, await asyncio.to_thread(_to_text, answer, markdown), errand.offset, heading + "\n"
        )
    if exporting:
        files = [await _export(ctx, note, errand.output_dir, markdown) for note in answer.pop("items")]
        return {**answer, "exported": len(files), **remark, "files": files}
    return answer


async def _export(ctx: Context, note: Mapping[str, str], folder: str, markdown: bool) -> str:
    """The name ends in a digest of the note's id, so that notes with one title don't overwrite each other."""
    words = "-".join(re.findall(r"\w+", note["title"]))[:50] or "note"
    digest = sha256(note["note_id"].encode()).hexdigest()[:8]
    path = f"{folder.rstrip('/')}/{words}-{digest}.{'md' if markdown else 'txt'}"
    text = await asyncio.to_thread(_to_text, note, markdown)
    await execution(ctx).write(path, f"{text}\n".encode(errors="replace"))
    return path


def _to_html(body: str, markdown: bool) -> str:
    if not markdown:
        return "".join(f"<div>{html.escape(line) or '<br>'}</div>" for line in body.splitlines())
    from markdown_it import MarkdownIt

    # No images: Notes would fetch whatever address one names.
    return str(MarkdownIt("js-default", {"breaks": True}).disable("image").render(body))


def _to_text(note: Mapping[str, str], markdown: bool) -> str:
    if not markdown:
        return note["text"].strip()
    from markdownify import markdownify

    return markdownify(note["html"], heading_style="ATX", bullets="-").strip()
