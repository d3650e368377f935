"""A stand-in for Anthropic's Messages API that enforces its documented rules and keeps a prompt cache."""

import json
import re
from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from io import BytesIO

from aiohttp import web
from PIL import Image, UnidentifiedImageError

from entities.base.tool_schemas import subschemas
from tests.support.canned_server import CannedServer

KEY = "sk-ant-stand-in-key"
ID = re.compile(r"[a-zA-Z0-9_-]+")
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
LOOKBACK_BLOCKS = 20
BETAS = {
    "display": "thinking-display-updates-2026-08-18",
    "block_binding": "thinking-binding-controls-2026-08-01",
}


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def check_request(body):
    require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
    require(0 <= body.get("temperature", 0) <= 1, "temperature: range: 0..1")
    require(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control")
    for tool in body.get("tools", ()):
        require(NAME.fullmatch(tool["name"]), "tools.0.name: String should match pattern")
        require(tool["input_schema"]["type"] == "object", "tools.0.input_schema.type: should be 'object'")
    for part in subschemas(body.get("output_config", {}).get("format", {}).get("schema")):
        is_closed = part.get("type") != "object" or part.get("additionalProperties") is False
        require(
            is_closed, "output_config.format.schema: 'additionalProperties' must be explicitly set to false"
        )
        require("minimum" not in part, "output_config.format.schema: property 'minimum' is not supported")
    for block in body.get("system", ()):
        _check_block(block)
    roles = [message["role"] for message in body["messages"]]
    require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "messages: roles must alternate")
    ids, unanswered = [], []
    for message in body["messages"]:
        blocks = message["content"]
        require(blocks, "messages: all messages must have non-empty content")
        require("thinking" not in blocks[-1]["type"], "messages: the final block cannot be `thinking`")
        results = [block.get("tool_use_id", "") for block in blocks[: len(unanswered)]]
        require(sorted(results) == sorted(unanswered), "messages: `tool_result` blocks must come first")
        require(
            not any("tool_use_id" in block for block in blocks[len(results) :]), "unexpected `tool_use_id`"
        )
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += unanswered
        for block in blocks:
            _check_block(block)
    require(len(ids) == len(set(ids)), "messages: `tool_use` ids must be unique")


def _check_pictures(body):
    blocks = [inner for each in _blocks(body["messages"]) for inner in (each, *each.get("content", ()))]
    sources = [block["source"] for block in blocks if block["type"] == "image"]
    for source in sources:
        with suppress(UnidentifiedImageError), Image.open(BytesIO(b64decode(source["data"]))) as picture:
            require(
                picture.get_format_mimetype() == source["media_type"], "image does not match its media type"
            )
            require(
                max(picture.size) <= (2000 if len(sources) > 20 else 8000), "image dimensions exceed the max"
            )


def _blocks(messages):
    return [block for message in messages for block in message["content"]]


def _check_block(block):
    match block["type"]:
        case "text":
            require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
        case "image":
            kind = block["source"]["media_type"].removeprefix("image/")
            require(kind in ("jpeg", "png", "gif", "webp"), "messages: image.source.media_type is invalid")
        case "tool_use":
            require(ID.fullmatch(block["id"]), "messages: tool_use.id: String should match pattern")
            require(NAME.fullmatch(block["name"]), "messages: tool_use.name: String should match pattern")
            require(isinstance(block["input"], dict), "messages: tool_use.input: should be a dictionary")
        case "tool_result":
            for inner in block["content"]:
                require(inner["type"] == "text" or not block.get("is_error"), "messages: errors must be text")
                _check_block(inner)
        case kind:
            require(kind in ("thinking", "redacted_thinking"), "messages: unknown content type")
            require("cache_control" not in block, "messages: thinking.cache_control is not permitted")


def _signature(thinking, body, messages):
    """Bound to the model and to all that came before, as newer models' signatures are."""
    before = [*body.get("system", ()), *body.get("tools", ()), *_blocks(messages)]
    plain = [{**block, "cache_control": None} for block in before if "signature" not in block]
    return sha256(json.dumps([thinking, body["model"], plain], sort_keys=True).encode()).hexdigest()


def _error(status, kind, message):
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)


class AnthropicServer(CannedServer):
    """Each of `replies` is a list of content blocks. A block of the prompt counts as one token."""

    def __init__(self):
        super().__init__()
        self.replies = []
        self.answer = self._answer
        self.betas = set(BETAS.values())
        self.dropped = 0
        """Thinking blocks that came back under another prefix."""
        self._cache = set()

    def _answer(self, body):
        request = self.seen[-1]
        if request.path != "/v1/messages":
            return _error(404, "not_found_error", "Not found")
        if request.headers.get("x-api-key") != KEY:
            return _error(401, "authentication_error", "invalid x-api-key")
        try:
            require(request.headers.get("anthropic-version") == "2023-06-01", "anthropic-version is required")
            check_request(body)
            _check_pictures(body)
            thinking = body.get("thinking", {})
            asked = self.betas & set(request.headers.get("anthropic-beta", "").split(","))
            for key in thinking.keys() & BETAS.keys():
                require(BETAS[key] in asked, f"thinking.{key}: Extra inputs are not permitted")
            for at, message in enumerate(body["messages"]):
                for block in (block for block in message["content"] if block["type"] == "thinking"):
                    if block["signature"] != _signature(block["thinking"], body, body["messages"][:at]):
                        require("block_binding" in thinking, "Invalid `signature` in `thinking` block")
                        self.dropped += 1
        except Invalid as error:
            return _error(400, "invalid_request_error", str(error))
        if self.answers:
            return self.answers.pop(0)
        events = self._events(body, self.replies.pop(0))
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()

    def _usage(self, body):
        blocks = [*body.get("tools", ()), *body.get("system", ())]
        blocks += [block for message in body["messages"] for block in message["content"]]
        plain = [json.dumps({**block, "cache_control": None}) for block in blocks]
        marks = [at + 1 for at, block in enumerate(blocks) if "cache_control" in block]
        ends = [end for mark in marks for end in range(mark, max(0, mark - LOOKBACK_BLOCKS), -1)]
        read = max((end for end in ends if tuple(plain[:end]) in self._cache), default=0)
        self._cache |= {tuple(plain[:mark]) for mark in marks}
        cached = max(marks, default=0)
        return {
            "input_tokens": len(blocks) - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "output_tokens": 1,
        }

    def _events(self, body, blocks):
        yield {"type": "message_start", "message": {"model": body["model"], "usage": self._usage(body)}}
        yield {"type": "ping"}
        for index, block in enumerate(blocks):
            start, deltas = block, []
            if block["type"] == "text":
                start = {**block, "text": ""}
                deltas = [{"type": "text_delta", "text": letter} for letter in block["text"]]
            elif block["type"] == "tool_use":
                start, text = {**block, "input": {}}, json.dumps(block["input"]) if block["input"] else ""
                deltas = [
                    {"type": "input_json_delta", "partial_json": part} for part in ("", text[:3], text[3:])
                ]
            elif block["type"] == "thinking":
                start = {"type": "thinking", "thinking": "", "signature": ""}
                shown = block["thinking"] * (body.get("thinking", {}).get("display") == "updates")
                deltas = [{"type": "thinking_delta", "thinking": letter} for letter in shown]
                signature = _signature(shown, body, body["messages"])
                deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        reason = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}
