"""Calling a model as a turn does."""

import asyncio
import json
from pathlib import Path

from entities.base.messages import AssistantMessage, Request, ToolMessage, UserMessage
from entities.config.declaration import Inference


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


def compatible(models, url, model, key, timeout):
    """A model on an OpenAI-compatible server."""
    models._site.environ["KEY"] = key or ""
    server = Inference(
        provider="openai", base_url=url, model=model, api_key_env=key and "KEY", timeout=timeout
    )
    return models.with_fallbacks(server, lambda server: models.open(server, Path()))
