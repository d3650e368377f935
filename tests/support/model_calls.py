"""Calling a model as a turn does."""

import asyncio
import json

from entities.base.messages import AssistantMessage, Request, ToolMessage, UserMessage


class Reader:
    """What a person watching the stream has on their screen."""

    def __init__(self):
        self.text = ""
        self.resets = 0
        self.started = asyncio.Event()
        self.statuses = []

    def status(self, text):
        self.statuses.append(text)

    def delta(self, text):
        self.text += text
        self.started.set()

    def reset(self):
        self.text = ""
        self.resets += 1


async def ask(model, *messages, reader=None, system=("Be brief.",), **options):
    return await model.complete(
        Request(system, messages or [UserMessage("hi")], **options), reader or Reader()
    )


def answered(message):
    """The message as it is after a restart, and a result for each of its calls."""
    restored = AssistantMessage(message.text, message.calls, json.loads(json.dumps(message.opaque)))
    return [UserMessage("hi"), restored, *(ToolMessage(call.id, call.name, "done") for call in message.calls)]
