import json

import pytest

from entities.base.messages import ContextOverflow, ModelError, RequestRejected
from entities.models.failures import from_response

OVERFLOWS = [
    (400, "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"),
    (500, "Context size has been exceeded."),
    (400, "This model's maximum context length is 8192 tokens. However, your messages resulted in 8545"),
    (400, "Your input exceeds the context window of this model."),
    (400, "Input tokens exceed the configured limit of 272000 tokens."),
    (400, "The decoder prompt (length 5000) is longer than the maximum model length of 4096."),
    (400, "prompt is too long: 213462 tokens > 200000 maximum"),
    (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"),
    (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
    (400, "the input length exceeds the context length"),
    (400, "Please reduce the length of the messages or completion."),
    (413, "<html>Request Entity Too Large</html>"),
    (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40000."),
]
REJECTIONS = [
    (400, "You uploaded an unsupported image."),
    (400, "messages.2.content.0.image.source.base64: image exceeds 5 MB maximum"),
    (400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
    (500, "image input is not supported - hint: you may need to provide the mmproj"),
    (404, "No endpoints found that support image input"),
    (403, "This model requires moderation. Your input was flagged."),
]
MISTAKES = [
    (401, "Incorrect API key provided"),
    (400, "API key not valid. Please pass a valid API key."),
    (400, "vision-1 is not a valid model ID"),
    (404, "The model `x` does not exist"),
    (400, "Your credit balance is too low to access the Anthropic API."),
    (429, "You exceeded your current quota (insufficient_quota)"),
    (400, "max_tokens is too large: 99999"),
    (400, "Invalid schema for function 'send_image'"),
    (400, "library/gemma:2b does not support tools"),
    (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
    (400, "Bad Request"),
]
PASSING = [
    (429, "Your rate limit of 30,000 input tokens per minute was exceeded."),
    (529, "Overloaded"),
    (500, "The server had an error while processing your messages."),
    (408, ""),
]


@pytest.mark.parametrize(
    ("status", "message", "kind", "may_pass"),
    [
        *((*row, ContextOverflow, False) for row in OVERFLOWS),
        *((*row, RequestRejected, False) for row in REJECTIONS),
        *((*row, ModelError, False) for row in MISTAKES),
        *((*row, ModelError, True) for row in PASSING),
    ],
)
def test_an_error_is_understood_in_every_envelope(status, message, kind, may_pass):
    envelopes = [
        {"error": {"message": message}},
        [{"error": {"message": message, "code": status}}],
        {"error": message},
        {"object": "error", "message": message},
        {"error": {"message": "Provider returned error", "metadata": {"raw": message}}},
    ]
    for body in (message, *map(json.dumps, envelopes)):
        failure = from_response(status, {}, body.encode(), 0)
        assert (failure.kind, failure.may_pass) == (kind, may_pass), body


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "Thu, 01 Jan 1970 00:01:00 GMT"}, b"", 50),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:01 GMT"}, b"", 0),
        ({"retry-after": "3", "retry-after-ms": "2500"}, b"", 2.5),
        ({}, b'[{"error": {"details": [{"retryDelay": "34s"}]}}]', 34),
        *(({"retry-after": junk}, b"", None) for junk in ("soon", "-1", "nan", "inf", "", "²")),
    ],
)
def test_how_long_to_wait(headers, body, seconds):
    assert from_response(429, headers, body, now=10).retry_after == seconds
