"""The most that a prompt is expected to count, with no tokenizer at hand."""

from string import ascii_letters

from entities.base.messages import AssistantMessage, Message
from entities.interface import Request

IMAGE_TOKENS = 3000
FRAMING_TOKENS = 16
"""What a chat template adds to each message, call and tool."""

_IN_WORDS = f"{ascii_letters} ".encode()


def prompt_ceiling(request: Request) -> int:
    tools = (f"{tool.name} {tool.description} {tool.schema}" for tool in request.tools)
    return sum(map(_text, (*request.system, *tools))) + sum(map(_message, request.messages))


def _text(text: str) -> int:
    """Words run at four or five characters a token. Digits, signs and other scripts can take one a byte."""
    data = text.encode(errors="replace")
    dense = len(data.translate(None, _IN_WORDS))
    return dense + (len(data) - dense) // 3 + FRAMING_TOKENS


def _message(message: Message) -> int:
    if not isinstance(message, AssistantMessage):
        return _text(message.text) + IMAGE_TOKENS * len(message.images)
    calls = sum(_text(f"{call.id} {call.name} {call.arguments}") for call in message.calls)
    return _text(f"{message.text}{message.opaque or ''}") + calls
