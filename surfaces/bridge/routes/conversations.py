"""Clearing and compacting a conversation."""

import uuid

from entities.api import messages
from entities.api.access import speaker
from entities.api.routing import Answer, Call, Name, Shape, Wait, route
from entities.store.inbox import COMPACT, RESET, Outcome


class Tidying(Shape):
    conversation: Name = "main"
    person: Name | None = None
    wait: Wait = 30


async def _tidy(call: Call, kind: str, asked: Tidying) -> Answer[Outcome]:
    entity, origin = call.entity, speaker(call.token, asked.person, asked.conversation)
    call.access.count_message(call.token)
    ticket = await messages.accept(call.site, entity, uuid.uuid4().hex, kind, {}, origin)
    outcome = await messages.outcome(call.site, call.feeds, ticket, asked.wait)
    return Answer(outcome, 200 if outcome.ended else 202)


@route("POST", "/api/entities/{id}/reset", "guest", other_statuses=(202,))
async def reset_conversation(call: Call, body: Tidying) -> Answer[Outcome]:
    """Once the turns before it have ended, the model sees none of the conversation. Its events stay."""
    return await _tidy(call, RESET, body)


@route("POST", "/api/entities/{id}/compact", "guest", other_statuses=(202,))
async def compact_conversation(call: Call, body: Tidying) -> Answer[Outcome]:
    """Once the turns before it have ended, a summary stands for the older part of the conversation."""
    return await _tidy(call, COMPACT, body)
