import json
from dataclasses import asdict
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.messages import Request
from entities.models.anthropic_reply import AnthropicDraft
from entities.models.failures import Failure
from entities.models.openai_reply import OpenAIDraft
from entities.models.remote import _take
from tests.support.fuzzing import changed
from tests.support.model_calls import Reader

CALL = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
OPENAI = [
    {"model": "m", "choices": [{"index": 0, "delta": {"content": "hi", "reasoning_content": "hm"}}]},
    {"choices": [{"index": 0, "delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]},
    {
        "choices": [],
        "usage": {"prompt_tokens": 3, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}},
    },
]
ANTHROPIC = [
    {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 3}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "hm"}},
    {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "hi"}},
    {
        "type": "content_block_start",
        "index": 2,
        "content_block": {"type": "tool_use", "id": "c", "name": "f"},
    },
    {"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
]


@pytest.mark.parametrize(
    ("kind", "events"), [(OpenAIDraft, OPENAI), (partial(AnthropicDraft, thinking_is_spoken=True), ANTHROPIC)]
)
@given(st.data())
def test_a_damaged_stream_fails_the_attempt_or_gives_a_reply_that_can_be_stored(kind, events, data):
    draft = kind(Request((), ()), reader := Reader(), "m", "m")
    try:
        for event in data.draw(changed(events)):
            _take(draft.take_event, json.dumps(event).encode())
            draft.show()
    except Failure:
        return
    reply = draft.reply()
    assert reply.message.text == reader.text
    assert 0 <= reply.usage.input_tokens < 2**63 and 0 <= reply.usage.output_tokens < 2**63
    assert json.dumps(asdict(reply.message), ensure_ascii=False, allow_nan=False).encode()
