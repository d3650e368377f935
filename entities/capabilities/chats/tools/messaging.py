"""Writing to other chats, handing files over, and asking the person."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any, ClassVar

from pydantic import Field

from entities.base import attachments
from entities.capabilities.chats import contacts
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import (
    Arguments,
    Attachment,
    Commit,
    Context,
    Family,
    Refused,
    Result,
    Switch,
    ToolError,
    Tx,
    entity_actor,
    inbox,
    tool,
)

MAX_LISTED = 100

Recipient = Annotated[str, Field(min_length=1, max_length=200)]
PathText = Annotated[str, Field(min_length=1, max_length=4096, description="In the workspace.")]


class MessagingSettings(Switch):
    path: ClassVar[str] = "tools.messaging"


class Message(Arguments):
    to: Recipient = Field(description="An id or a name from list_known_contacts.")
    message: str = Field(min_length=1, max_length=20_000)


class File(Arguments):
    path: PathText
    caption: str = Field("", max_length=4000)
    to: Recipient | None = Field(None, description="A known contact. Default: this conversation.")


class Save(Arguments):
    id: str = Field(description="As shown where it was attached.")
    path: PathText


class Nothing(Arguments):
    pass


class Question(Arguments):
    question: str = Field(min_length=1, max_length=4000)
    options: list[Annotated[str, Field(max_length=200)]] = Field([], max_length=10)


def _elsewhere(ctx: Context, arguments: Message | File) -> str | None:
    if arguments.to and ctx.origin.role != "operator":
        return "it writes to another chat, and the person who asked is not an Operator"
    return None


def _deliver(ctx: Context, to: str, text: str, *files: Attachment) -> Commit:
    """As a notice, so that the Entity knows what it wrote when that person answers."""
    actor = entity_actor(ctx.entity.id)

    def enqueue(tx: Tx) -> str:
        found = contacts.find(tx, ctx.entity.id, to)
        if not found:
            raise ToolError("You know no such contact. You can write only to those who have written to you.")
        if len(found) > 1:
            raise ToolError(
                f"Several have that name. Use one of these: {', '.join(one.id for one in found)}."
            )
        body = {"text": ctx.redactor(text), "markdown": True, "files": [asdict(file) for file in files]}
        inbox.enqueue(tx, actor, ctx.call_key, inbox.NOTICE, body, found[0].origin, now=ctx.site.clock())
        return f"It is on its way to {found[0].id}."

    return Commit(enqueue, nudge=actor)


@tool(Message, repeatable=True, gate=_elsewhere)
async def send_message_to(ctx: Context, arguments: Message) -> Commit:
    """Write to another person or group on Slack, Telegram or Discord. For this conversation, just answer."""
    return _deliver(ctx, arguments.to, arguments.message)


@tool(File, repeatable=True, on_host=True, gate=_elsewhere)
async def send_file(ctx: Context, arguments: File) -> Result | Commit:
    """Send a picture or any other file from your workspace."""
    data = await execution(ctx).read(arguments.path, attachments.MAX_BYTES)
    text = data.decode(errors="replace")
    if await asyncio.to_thread(ctx.redactor, text) != text:
        raise Refused("That file holds one of your secrets, so it was not sent.")
    file = await asyncio.to_thread(attachments.keep, ctx.folder, ctx.origin.person, arguments.path, data)
    if arguments.to:
        return _deliver(ctx, arguments.to, arguments.caption, file)
    later = f"{file.name} goes where this run's reply goes. Outside a routine that is no chat, unless you give `to`."
    return Result(later if ctx.background else f"Sent {file.name}.", said=arguments.caption, files=(file,))


@tool(Save, on_host=True)
async def save_attachment(ctx: Context, arguments: Save) -> str:
    """Copy a file that you were sent into your workspace, as a new file."""
    data = await asyncio.to_thread(attachments.read, ctx.folder, arguments.id.strip())
    if not await execution(ctx).write(arguments.path, data, expect=""):
        raise ToolError(f"{arguments.path} exists. Pick another path.")
    return f"Saved {len(data)} bytes as {arguments.path}."


@tool(Nothing, repeatable=True, untrusted=True)
async def list_known_contacts(ctx: Context, _: Nothing) -> dict[str, Any]:
    """List the people and groups that you can write to, the latest first."""
    if ctx.origin.role != "operator":
        raise Refused("Only an Operator may see your contacts. send_message_to also takes a name.")
    known = await ctx.site.store.read(contacts.known, ctx.entity.id)
    rows = [{"id": one.id, "name": one.name, "group": not one.address.direct} for one in known[:MAX_LISTED]]
    return {"total": len(known), "contacts": rows}


@tool(Question, repeatable=True)
async def ask_user(ctx: Context, arguments: Question) -> Result:
    """Ask the person a question, and end your turn. Their answer comes as their next message."""
    options = "".join(f"\n{number}. {option}" for number, option in enumerate(arguments.options, 1))
    return Result(
        "Asked. The next message may be the answer.", said=arguments.question + options, ends_turn=True
    )


FAMILY = Family(
    "Messages to other chats, files both ways, and questions",
    [send_message_to, send_file, save_attachment, list_known_contacts, ask_user],
    switch=MessagingSettings,
    sections=[ExecutionSettings],
)
