"""One model call over HTTP: send, read the stream, and try again when that can help."""

import asyncio
import json
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import aiohttp
from yarl import URL

from entities.base.messages import Attempts, Image, ModelError, Reply, Request, TextSink, Unavailable
from entities.gates.redaction import MASK, Redactor
from entities.models import failures, wire
from entities.models.connections import Connections, route
from entities.models.draft import Draft, Oversized
from entities.models.failures import Failure
from entities.models.sse import EventParser, LineParser

MAX_ERROR_BYTES = 64 * 1024
MAX_SHOWN_CHARS = 600
MAX_ADAPTATIONS = 8
MAX_REFUSED_IMAGES = 64
GATHER_SECONDS = 0.125
SMALL_CHUNK_BYTES = 16 * 1024

_parse = json.JSONDecoder(strict=False).decode
_PARTLY_MASKED_KEY = re.compile(r"[\w-]*\*{3,}[\w-]*")
_KEEP_ALIVE = re.compile(rb'\s*+(\{\s*("type":\s*"(ping|keepalive)"[^{}]*)?\})?\s*')
_HINTS = {
    401: "Check that inference.api_key_env names a variable with the right key.",
    404: "Check inference.model and inference.base_url.",
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: correct inference.base_url."),
}


@dataclass(frozen=True, slots=True)
class Limits:
    attempts: int = 5
    first_backoff_seconds: float = 0.5
    max_retry_after_seconds: float = 20
    """A longer wait is the turn's, which can sleep through it."""
    attempts_before_a_fallback: int = 2
    wait_before_a_fallback_seconds: float = 2
    call_seconds: float = 1800
    """For one call with its retries; or twice the timeout, if that is longer."""
    stream_bytes: int = 64 * 1024 * 1024
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: URL = field(repr=False)
    api_key: str | None = field(repr=False)
    timeout: float
    proxy: str | None = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """With names in lower case."""


class Dialect(Protocol):
    """One API's formats, for one model."""

    path: str

    @property
    def parser(self) -> type[EventParser] | type[LineParser]: ...

    def headers(self, api_key: str | None) -> Mapping[str, str]: ...

    def body(self, request: Request) -> bytes: ...

    def draft(self, request: Request, sink: TextSink) -> Draft: ...

    def adapt(self, failure: Failure, request: Request) -> None:
        """If the server refused something that can be left out or put another way, do so from now on."""


class RemoteModel:
    def __init__(
        self, dialect: Dialect, endpoint: Endpoint, connections: Connections, limits: Limits
    ) -> None:
        self._dialect = dialect
        self._endpoint = endpoint
        self._connections = connections
        self._limits = limits
        self._url = route(endpoint.base_url, dialect.path)
        self._refused_images: set[Image] = set()

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        seconds = max(self._limits.call_seconds, 2 * self._endpoint.timeout)
        try:
            async with asyncio.timeout(seconds):
                return await self._with_images_if_taken(request, sink)
        except TimeoutError:
            raise self._error(ModelError, f"did not finish within {seconds:g} s.") from None
        except Oversized as limit:
            raise self._error(ModelError, f"sent a reply of {limit}.") from None

    async def _with_images_if_taken(self, request: Request, sink: TextSink) -> Reply:
        """If the request is refused, it goes again without the latest images, and then without any."""
        left_out = set(self._refused_images)
        for is_first_refusal in (True, False, False):
            sent = (
                replace(request, messages=wire.without_images(request.messages, left_out))
                if left_out
                else request
            )
            try:
                reply = await self._persist(sent, sink)
            except Failure as failure:
                groups = [images for message in sent.messages if (images := getattr(message, "images", ()))]
                if not (groups and failure.may_be_about_images):
                    raise self._give_up(failure.kind, failure, _HINTS.get(failure.status or 0, "")) from None
                left_out.update(*(groups[-1:] if is_first_refusal else groups))
            else:
                self._refused_images = left_out if len(left_out) <= MAX_REFUSED_IMAGES else set()
                return reply
        raise AssertionError("the third request holds no image")

    async def _persist(self, request: Request, sink: TextSink) -> Reply:
        """Raises the `Failure` of a request that is refused however it is put."""
        body, attempts, adaptations = self._dialect.body(request), 0, 0
        while True:
            draft = self._dialect.draft(request, sink)
            try:
                return await self._attempt(body, draft, request.attempts)
            except Failure as caught:
                failure = caught
            draft.discard()
            if failure.may_pass:
                attempts += 1
                await self._back_off(failure, attempts, request, sink)
                continue
            self._dialect.adapt(failure, request)
            # Compared by bytes: a call beside this one may have made the same adaptation first.
            refused, body = body, self._dialect.body(request)
            adaptations += 1
            if body == refused or adaptations > MAX_ADAPTATIONS:
                raise failure

    async def _back_off(self, failure: Failure, attempts: int, request: Request, sink: TextSink) -> None:
        limits, asked = self._limits, failure.retry_after or 0
        most, longest = limits.attempts, limits.max_retry_after_seconds
        if request.has_fallback:
            most, longest = limits.attempts_before_a_fallback, limits.wait_before_a_fallback_seconds
        if asked > longest or attempts >= most:
            advice = (
                f"It asks for a wait of {asked:.0f} s." if asked > longest else f"Tried {attempts} times."
            )
            error = self._give_up(ModelError, failure, advice)
            raise error if failure.blames_the_model else Unavailable(str(error), asked)
        sink.status(str(self._give_up(ModelError, failure, "Trying again.")))
        backoff = limits.first_backoff_seconds * 2 ** (attempts - 1)
        # The jitter only adds: a fleet that was refused together comes back apart, and never early.
        wait = max(asked, backoff) + random.uniform(0, backoff / 2)
        await (request.attempts.again(failure.status, wait) if request.attempts else limits.sleep(wait))

    def _headers(self) -> dict[str, str]:
        own = {name.lower(): value for name, value in self._dialect.headers(self._endpoint.api_key).items()}
        headers = {"content-type": "application/json", **own, **self._endpoint.headers}
        if (betas := own.get("anthropic-beta")) and betas != headers["anthropic-beta"]:
            headers["anthropic-beta"] += f",{betas}"
        return headers

    async def _attempt(self, body: bytes, draft: Draft, attempts: Attempts | None) -> Reply:
        endpoint = self._endpoint
        try:
            async with (
                asyncio.timeout(endpoint.timeout) as silence,
                self._connections.session.post(
                    self._url, data=body, headers=self._headers(), proxy=endpoint.proxy, allow_redirects=False
                ) as response,
            ):
                if response.status != 200:
                    raise await _refusal(response)
                if attempts:
                    attempts.accepted()
                await self._read(response, draft, silence)
        except aiohttp.ClientConnectorCertificateError as error:
            raise self._error(ModelError, f"is not trusted: {error.certificate_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            if not draft.complete:
                raise Failure(None, self._explain(error)) from None
        if not draft.complete:
            raise Failure(None, "the stream ended before the reply did")
        return draft.reply()

    async def _read(self, response: aiohttp.ClientResponse, draft: Draft, silence: asyncio.Timeout) -> None:
        """Events or one JSON document, told apart by the first byte since servers mislabel both."""
        parser, document, size = self._dialect.parser(), bytearray(), 0
        streamed = True if isinstance(parser, LineParser) else None
        clock = asyncio.get_running_loop().time
        first_at = None
        async for chunk in response.content.iter_any():
            size, first_at = size + len(chunk), first_at or clock()
            if size > self._limits.stream_bytes:
                raise Oversized(f"more than {self._limits.stream_bytes} bytes")
            if draft.closed:
                continue  # read to the end, or the connection can't be used again
            if streamed is None and (start := chunk.lstrip()):
                streamed = start[:1] not in b"{[<"
            if streamed:
                _take_events(pieces := parser.feed(chunk), draft)
            else:
                document += chunk
                pieces = [chunk]
            if not all(map(_KEEP_ALIVE.fullmatch, pieces)):
                silence.reschedule(clock() + (1 if draft.closed else self._endpoint.timeout))
            if len(chunk) < SMALL_CHUNK_BYTES and clock() - first_at > GATHER_SECONDS and not draft.complete:
                await _let_more_gather(response)
        if streamed:
            _take_events(parser.close(), draft)
        elif streamed is not None:
            _take(draft.take_whole, bytes(document))

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it was silent for {self._endpoint.timeout:g} s (inference.timeout)"
        if isinstance(error, aiohttp.ClientResponseError):  # its text holds the URL, or the proxy's
            return f"{error.status} {error.message}"
        if isinstance(error, aiohttp.InvalidURL):
            return "its address, or the proxy's, is not a usable URL"
        return str(error) or type(error).__name__

    def _give_up(self, kind: type[ModelError], failure: Failure, advice: str) -> ModelError:
        detail = self._redact(failure.detail)[:MAX_SHOWN_CHARS].rstrip(".") or "no reason given"
        verb = f"answered {failure.status}" if failure.status else "failed"
        return self._error(kind, f"{verb}: {detail}. {advice}".rstrip())

    def _error(self, kind: type[ModelError], what: str) -> ModelError:
        return kind(f"The model server at {self._url.host_port_subcomponent} {what}")

    def _redact(self, text: str) -> str:
        redactor = Redactor()
        in_headers = (word for value in self._endpoint.headers.values() for word in value.split())
        for secret in (self._endpoint.api_key, self._url.password, *self._url.query.values(), *in_headers):
            redactor.add(secret)
        if key := self._endpoint.api_key:  # one too short for the redactor
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", MASK, text)
        return _PARTLY_MASKED_KEY.sub(MASK, redactor(text))


async def _let_more_gather(response: aiohttp.ClientResponse) -> None:
    """Waking for each token costs more than reading it, and live text is passed on in batches anyway."""
    if response.connection and (transport := response.connection.transport) and transport.is_reading():
        transport.pause_reading()
        try:
            await asyncio.sleep(GATHER_SECONDS)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


async def _refusal(response: aiohttp.ClientResponse) -> Failure:
    body = b""
    with suppress(aiohttp.ClientPayloadError):  # the status and Retry-After still hold
        while len(body) < MAX_ERROR_BYTES and (chunk := await response.content.readany()):
            body += chunk
    return failures.from_response(response.status, response.headers, body[:MAX_ERROR_BYTES], time.time())


def _take_events(events: list[bytes], draft: Draft) -> None:
    for data in events:
        if data.strip() == b"[DONE]":
            draft.complete = draft.closed = True
        elif data and not draft.closed:
            _take(draft.take_event, data)
    draft.show()


def _take(take: Callable[[dict[str, Any]], None], data: bytes) -> None:
    text = data.decode(errors="replace")
    try:
        event = _parse(text)
        if isinstance(event, list):  # Gemini wraps an error in a list
            event = event[0]
        if event.get("error") or event.get("object") == "error":
            raise failures.from_event(event)
        take(event)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Failure(None, f"it sent something that is not part of a reply: {text}") from None
