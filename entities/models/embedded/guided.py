"""Tool use for the fallback model, which is too small to choose a tool and talk in one go.

It is asked twice: for the topic of the message, and then for a reply, with no tools in sight. A topic that is
the name of a tool is its call to that tool.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace

from entities.models.messages import (
    Aside,
    AssistantMessage,
    Message,
    Model,
    Reply,
    Request,
    TextSink,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)

MAX_REPLY_TOKENS = 300
"""Left alone, greedy decoding can repeat itself until the context is full."""
MAX_TOPIC_CHARS = 600

TOOL = "current_time"
_TASK = f"Classify the topic of each message.\n{TOOL}: Get the current date and time."
# With one catch-all topic in place of several, the model picks the tool by a far thinner margin.
_EXAMPLES = (
    ("Good morning!", "greeting"),
    ("Can you tell me the current time?", TOOL),
    ("What is the capital of Peru?", "knowledge"),
    ("what day of the week is it", TOOL),
    ("Who are you?", "personal"),
    ("How is your day going?", "greeting"),
    ("Hey, got the time?", TOOL),
    ("I have no time for lunch today.", "personal"),
    ("Give me today's date, please.", TOOL),
    ("What did I just tell you?", "personal"),
    ("When was the telephone invented?", "history"),
    ("what month is it now?", TOOL),
    ("Write a short poem.", "writing"),
    ("Is it noon already in Paris?", TOOL),
    ("Thank you, that helps.", "greeting"),
    ("Which day is today?", TOOL),
    ("hi", "greeting"),
    ("date?", TOOL),
    ("Is it raining outside?", "weather"),
    ("What is 12 times 3?", "knowledge"),
    ("Please look up the time for me.", TOOL),
    ("How do you feel today?", "greeting"),
    ("Do you know what year it is?", TOOL),
    ("What year did Rome fall?", "history"),
    ("How early is it?", TOOL),
    ("I'm Maria and I like long walks.", "personal"),
)


class Guided:
    def __init__(self, model: Model) -> None:
        self._model = model

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        last, spent = request.messages[-1], Usage()
        if isinstance(last, UserMessage) and any(tool.name == TOOL for tool in request.tools):
            topic = await self._model.complete(_ask_topic(last.text), _Unheard())
            if topic.message.text.strip() == TOOL:
                call = ToolCall(f"call_{secrets.token_hex(12)}", TOOL, "{}")
                return replace(topic, message=AssistantMessage("", (call,)), stop="end")
            spent = topic.usage
        plain = Request(
            [layer for layer in request.system if not isinstance(layer, Aside)],
            list(_as_plain_chat(request.messages)),
            temperature=request.temperature or 0,
            max_tokens=min(request.max_tokens or MAX_REPLY_TOKENS, MAX_REPLY_TOKENS),
        )
        reply = await self._model.complete(plain, sink)
        return replace(reply, usage=reply.usage + spent)


def _ask_topic(text: str) -> Request:
    def question(message: str) -> UserMessage:
        return UserMessage(f'Message: "{message}"\nTopic?')

    shown: list[Message] = []
    for message, topic in _EXAMPLES:
        shown += [question(message), AssistantMessage(topic)]
    return Request([_TASK], [*shown, question(text.strip()[-MAX_TOPIC_CHARS:])], temperature=0, max_tokens=6)


def _as_plain_chat(messages: Sequence[Message]) -> Iterator[Message]:
    """The model knows only two roles. It sees this turn's results beside the question, and no stale ones."""
    asked: list[str] = []
    results: list[str] = []
    for message in messages:
        if isinstance(message, UserMessage):
            asked.append(message.text)
            results = []
        elif isinstance(message, ToolMessage):
            results.append(f"Fact: {message.text}\n")
        elif message.text and not message.calls:
            yield UserMessage("\n\n".join(asked))
            yield AssistantMessage(message.text)
            asked, results = [], []
    text = "\n\n".join(asked)
    if results:
        text = f"Question: {text}\n{''.join(results)}Answer the question by stating the fact."
    yield UserMessage(text)


class _Unheard:
    def delta(self, text: str) -> None:
        pass

    def reset(self) -> None:
        pass
