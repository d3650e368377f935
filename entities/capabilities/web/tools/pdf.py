"""Reads the text of a PDF from the workspace, the web or the chat."""

import asyncio
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from entities.base import attachments
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.web import pdf
from entities.capabilities.web.needs import lacks_unless
from entities.capabilities.web.reading import in_child
from entities.gates.sealing import unseal
from entities.interface import Arguments, Context, Family, Switch, ToolError, excerpt, require_extra, tool
from entities.tools.approval import reason_to_read_workspace
from entities.tools.excerpt import UNCAPPED_CHARS

DOWNLOAD_SECONDS = 60

_SCHEMES = ("https", "http")
_HEADING_CHARS = 1000

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]


class PdfSettings(Switch):
    path = "tools.pdf"

    max_bytes: int = Field(attachments.MAX_BYTES, ge=1, le=64 * 2**20, description="Of one PDF.")


class Read(Arguments):
    path: str | None = Field(None, max_length=4096, description="In your workspace.")
    url: Trimmed | None = None
    id: Trimmed | None = Field(None, description="Of a file that you were sent.")
    pages: str = Field("", max_length=200, description="Such as 1-3,7,10-. Default: from the start.")
    password: str | None = None
    offset: int = Field(0, ge=0, description="Where to read on, if one long page was cut.")

    @field_validator("pages", mode="before")
    @classmethod
    def _as_text(cls, pages: Any) -> Any:
        return "" if pages is None else str(pages) if type(pages) is int else pages

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(map(bool, (self.path, self.url, self.id))) != 1:
            raise ValueError("give one of path, url and id")
        pdf.ranges_in(self.pages)
        return self


def _ready(*_: object) -> None:
    require_extra("pdf")


def _gate(ctx: Context, call: Read) -> str | None:
    _ready()
    if call.url:
        from entities.capabilities.web.client import client_for

        client_for(ctx, _SCHEMES).check_url(call.url)
    return reason_to_read_workspace(ctx) if call.path else None


@tool(Read, repeatable=True, untrusted=True, gate=_gate)
async def read_pdf(ctx: Context, call: Read) -> str:
    """Read the text of a PDF, given by path, url or id. It returns the pages that fit, and says how to read on."""
    request = {
        "pages": call.pages,
        "password": str(await unseal(ctx.site, ctx.entity.id, call.password or "")),
        "room": (ctx.entity.performance.max_tool_output_chars or UNCAPPED_CHARS) - _HEADING_CHARS,
    }
    heading, text = await in_child(ctx, "Reading the PDF", pdf.SCRIPT, request, await _bytes(ctx, call))
    return excerpt(ctx, text, call.offset, heading)


async def _bytes(ctx: Context, call: Read) -> bytes:
    max_bytes = ctx.entity.section(PdfSettings).max_bytes
    if call.path:
        return await execution(ctx).read(call.path, max_bytes)
    if call.url:
        from entities.capabilities.web.client import client_for

        response = await client_for(ctx, _SCHEMES).request(
            "GET", call.url, timeout_seconds=DOWNLOAD_SECONDS, max_bytes=max_bytes
        )
        if not response.ok:
            raise ToolError(f"The server answered {response.status}.")
        return response.body
    data = await asyncio.to_thread(attachments.read, ctx.folder, call.id or "")
    if len(data) > max_bytes:
        raise ToolError(f"The file has {len(data):,} bytes, and the limit here is {max_bytes:,}.")
    return data


FAMILY = Family(
    "Read the text of PDFs.",
    [read_pdf],
    switch=PdfSettings,
    sections=[ExecutionSettings],
    extra="pdf",
    lacks=lacks_unless(_ready),
)
