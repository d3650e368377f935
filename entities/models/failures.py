"""Reads a server's error, and says whether to wait, to compact or to give up."""

import json
import re
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from entities.base.messages import ContextOverflow, ModelError, RequestRejected
from entities.models.wire import clean

MAX_DETAIL_CHARS = 4000

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)[_ ](has been |is )?exceed"  # OpenAI's code, llama.cpp
    r"|exceed\w*[_ ].{0,40}context[_ ](length|size|window|limit)"  # OpenAI, llama.cpp, Ollama, Anthropic
    r"|maximum (context|prompt|model) length|context length is only|max_model_len"  # vLLM, OpenRouter, xAI
    r"|(prompt|input) (is )?too long|request[_ ]too[_ ]large"  # Anthropic, Bedrock, Ollama
    r"|input token(s| count).{0,40}exceed"  # Gemini, OpenAI
    r"|(greater|longer) than the (model's )?context length|context (the )?overflow"  # LM Studio, SGLang
    r"|no user query found"  # Ollama, once it has dropped the question to make room
    r"|reduce the length of the messages|exceeded model token limit",  # Groq, Kimi
    re.IGNORECASE,
)
_MALFORMED_CALL = re.compile(
    r"tool.use.failed|failed.generation|failed to call a function|tool call validation failed"  # Groq
    r"|(failed to parse|error parsing|malformed|invalid).{0,12}(tool|function).call(?!.{0,3}id|s\b)"
    r"|failed to parse input at pos|output that does not match the expected",  # llama.cpp
    re.IGNORECASE,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.I)
_SETUP = re.compile(
    r"api[ _-]?key|\btools(\[|\.)\d|function_declarations|schema|support tools|tool.choice|--jinja"
    r"|model_not_found|(invalid|unknown|valid) model|model\b.{0,80}(not found|not exist)"
    r"|unsupported.(parameter|value)|temperature|max_(completion_)?tokens",
    re.IGNORECASE,
)
_CONTENT = re.compile(
    r"\bmessages\b|content|image|vision|multi-?modal|invalid.prompt|policy|safety|flagged|moderation"
    r"|\broles?\b|tool.(call|use|result)|function.(call|response)|utf-?8|unicode|surrogate",
    re.IGNORECASE,
)
_CONTENT_AT_ANY_STATUS = re.compile(
    r"image input|failed to (load|decode|process) image|requires moderation|roles must alternate"
    r"|support (multi-?modal|vision|images)|image: unknown format",
    re.IGNORECASE,
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_prompt": 400,
}


class Failure(Exception):
    """One attempt failed. The status is None when the connection or the stream did."""

    def __init__(self, status: int | None, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = " ".join(clean(detail[:MAX_DETAIL_CHARS]).split())
        self.retry_after = retry_after

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.detail, re.IGNORECASE) is not None

    @property
    def kind(self) -> type[ModelError]:
        if self.status in (None, 401) or _OUT_OF_CREDIT.search(self.detail) or self.blames_the_model:
            return ModelError
        if self.status == 429:  # OpenAI's words for a request that no amount of waiting would admit
            return ContextOverflow if self.says("request too large") else ModelError
        if self.status == 413 or _OVERFLOW.search(self.detail):
            return ContextOverflow
        about_content = self.status in (400, 422) and _CONTENT.search(self.detail)
        if (about_content and not _SETUP.search(self.detail)) or _CONTENT_AT_ANY_STATUS.search(self.detail):
            return RequestRejected
        return ModelError

    @property
    def blames_the_model(self) -> bool:
        """The server could not make a call of what the model wrote. Another try may write a better one."""
        return bool(_MALFORMED_CALL.search(self.detail)) and not self.says(r"\bmessages[\[.]\d")

    @property
    def may_be_about_images(self) -> bool:
        return self.kind is RequestRejected or (
            self.kind is ModelError and self.status in (400, 415, 422) and not _SETUP.search(self.detail)
        )

    @property
    def may_pass(self) -> bool:
        if self.kind is not ModelError or _OUT_OF_CREDIT.search(self.detail):
            return False
        return self.blames_the_model or self.status in (None, 408, 409, 425, 429) or (self.status or 0) >= 500


def from_response(status: int, headers: Mapping[str, str], body: bytes, now: float) -> Failure:
    text = body.decode(errors="replace")
    try:
        detail = _describe(json.loads(text))
    except (ValueError, RecursionError):
        detail = text
    wait = retry_after(headers, now)
    if wait is None and (delay := re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', text)):  # Gemini
        wait = float(delay[1])
    return Failure(status, detail, wait)


def from_event(event: Mapping[str, Any]) -> Failure:
    """An error that came with status 200. It may pass, unless it says otherwise."""
    error = event["error"] if isinstance(event.get("error"), dict) else event
    code = str(error.get("code"))
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_TYPE.get(str(error.get("type")))
    about_content = 400 if re.search("image|policy", code) else None
    return Failure(status or _STATUS_OF_TYPE.get(code) or about_content or 500, _describe(event))


def _describe(document: Any) -> str:
    if isinstance(document, list) and document:  # Gemini
        document = document[0]
    error = document.get("error") or document if isinstance(document, dict) else document
    if not isinstance(error, dict) or not error.get("message"):
        return error if isinstance(error, str) else json.dumps(error)
    metadata = error.get("metadata")  # OpenRouter keeps the upstream's own words here
    notes = [
        error.get("code"),
        error.get("param"),
        metadata.get("raw") if isinstance(metadata, dict) else None,
    ]
    said = ", ".join(note for note in notes if note and isinstance(note, str))
    return f"{error['message']} ({said})" if said else str(error["message"])


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """Seconds to wait, or None if the server gave none that makes sense."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    until = _timestamp(value)
    # The server's own clock is the one that the date was set by.
    return None if until is None else max(0.0, until - (_timestamp(headers.get("date", "")) or now))


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
