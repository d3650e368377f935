"""Reads the whole of a document, from the chat or the workspace."""

import asyncio
from typing import Self

from pydantic import Field, model_validator

from entities.base import attachments
from entities.capabilities.documents.reading import text_of
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.web.reading import Page, read_on
from entities.interface import Arguments, Context, Family, Result, Switch, ToolError, UserError, tool
from entities.tools.approval import reason_to_read_workspace

MAX_CHARS = 1_000_000


class DocumentsSettings(Switch):
    path = "tools.documents"


class ReadDocument(Arguments):
    id: str | None = Field(None, description="Of a file that you were sent.")
    path: str | None = Field(None, max_length=4096, description="In your workspace.")
    offset: int = Field(0, ge=0, description="Where to read on, if the text was cut.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.id) == bool(self.path):
            raise ValueError("give one of id and path")
        return self


def _gate(ctx: Context, call: ReadDocument) -> str | None:
    return reason_to_read_workspace(ctx) if call.path else None


@tool(ReadDocument, repeatable=True, untrusted=True, gate=_gate)
async def read_document(ctx: Context, call: ReadDocument) -> Result:
    """Read a Word, Excel, PowerPoint or text file, given by id or path."""

    async def load() -> Page:
        if call.path:
            data = await execution(ctx).read(call.path, attachments.MAX_BYTES)
        else:
            data = await asyncio.to_thread(attachments.read, ctx.folder, (call.id or "").strip())
        try:
            return Page("", await text_of(data, MAX_CHARS) or "[The file is empty.]")
        except UserError as error:
            raise ToolError(str(error)) from None

    key = ("read_document", ctx.origin.owner, ctx.origin.conversation, call.id, call.path)
    return await read_on(ctx, key, call.offset, load)


FAMILY = Family(
    "Read Word, Excel, PowerPoint and text files.",
    [read_document],
    switch=DocumentsSettings,
    sections=[ExecutionSettings],
)
