"""A call's outcome as a tool's result, and the tool that takes a person's answer back to a server."""

import asyncio
import json
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from entities.base import attachments
from entities.capabilities.mcp import forms
from entities.capabilities.mcp.names import model_names
from entities.capabilities.mcp.questions import QUESTION_SECONDS, Asker
from entities.capabilities.mcp.reach import once
from entities.capabilities.mcp.registration import Registration
from entities.capabilities.mcp.results import Attachment, Outcome, as_result
from entities.interface import Arguments, Context, Result, Tool, ToolError, UserError, tool
from entities.store.declarations import granted
from entities.tools.hooks import READ_FILE

ANSWER = "answer_question"


class _Answer(Arguments):
    question: str = Field(description="Its id.")
    action: Literal["accept", "decline", "cancel"]
    values: dict[str, Any] = Field({}, description="For accept: what they said, by the names of the fields.")


def asker_of(ctx: Context) -> Asker:
    origin = ctx.origin
    present = ctx.message is not None and not ctx.background and not origin.hops
    return Asker(ctx.entity.id, origin.person, origin.owner, origin.conversation, ctx.turn, present)


async def result_of(ctx: Context, server: str, call: Awaitable[Outcome]) -> Result:
    try:
        outcome = await call
    except ToolError as error:
        # A result and not an exception: it may quote the server, so it is marked as untrusted too.
        return Result(f"The MCP server `{server}` failed. {error}", is_error=True)
    texts = [await _words_in(ctx, attachment) for attachment in outcome.attachments]
    outcome = replace(outcome, text="\n".join(filter(None, [outcome.text, *texts])))
    result = await asyncio.to_thread(as_result, outcome, ctx.folder / "mcp")
    if not outcome.questions:
        return result
    lines = [str(result.content)] if outcome.text or outcome.attachments else []
    for asked in outcome.questions:
        lines += [
            f"The call waits for the person's answer to question {asked.id}: {asked.params['message']}",
            f"Its fields: {json.dumps(forms.fields(asked.params), ensure_ascii=False)}",
        ]
    lines.append(f"The tool that takes the answer: {model_names([(server, ANSWER)])[server, ANSWER]}")
    words = "\n\n".join(asked.words for asked in outcome.questions if asked.words)
    wait = f"Answer within {QUESTION_SECONDS / 60:g} minutes, or decline."
    said = f"The MCP server {server} asks:\n\n{forms.verbatim(words)}\n\n{wait}" if words else None
    return replace(result, content={"status": "\n".join(lines)}, said=said, ends_turn=bool(said))


async def _words_in(ctx: Context, attachment: Attachment) -> str | None:
    """A document is read as one that a person attached would be."""
    if attachment.media_type.startswith(("image/", "audio/", "video/")):
        return None
    file = attachments.Attachment("", "attachment", attachment.media_type, len(attachment.data))
    for read_file in READ_FILE.active(ctx.entity, await ctx.site.store.read(granted, ctx.entity.id)).values():
        try:
            if (text := await read_file(ctx.site, ctx.entity, file, attachment.data)) is not None:
                return text
        except UserError as error:
            return f"[An attachment could not be read: {error}]"
    return None


def answer_tool(registration: Registration) -> Tool[Any]:
    @tool(_Answer, untrusted=True)
    async def answer_question(ctx: Context, answer: _Answer) -> Result:
        """When the person has replied to a question from this server, pass their answer on, and get the result
        of the call that asked. Never answer for them. If they refuse, decline."""
        sent = once(
            ctx.site.fleet,
            registration.connection,
            lambda actor: actor.answer(asker_of(ctx), answer.question, answer.action, answer.values),
        )
        return await result_of(ctx, registration.name, sent)

    return answer_question
