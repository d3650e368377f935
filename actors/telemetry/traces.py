"""Spans by OpenTelemetry's GenAI conventions. This module is imported only when an OTLP endpoint is set.

A turn's span takes its ids from the stored message and is sent by whichever activation ends the turn. So the
calls made before and after a crash, or a day's wait for approval, hang from one span.
"""

import asyncio
import hashlib
import json
import os
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from actors.telemetry.counter import MetricsCounter
from entities.base.events import ApprovalAsked, CallRefused, Event, Received, ToolFinished, TurnEnded
from entities.base.messages import Model, Reply, Request, TextSink, ToolCall, Usage
from entities.config.declaration import ModelServer
from entities.services.site import Services
from entities.store.inbox import ERRANDS, Item
from entities.store.log import Entry

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
MAX_CONTENT_CHARS = 8000
EXPORT_DELAY_MILLISECONDS = 500
"""A `kill -9` loses the spans that ended within this time."""
_PROVIDERS = {
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    ".openai.azure.com": "azure.ai.openai",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.deepseek.com": "deepseek",
    "api.x.ai": "x_ai",
    "openrouter.ai": "openrouter",
}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}
_W3C = TraceContextTextMapPropagator()


class _Ids(RandomIdGenerator):
    """Random, except within `derived`."""

    _digest = b""

    @contextmanager
    def derived(self, seed: str) -> Iterator[None]:
        self._digest = hashlib.sha256(seed.encode()).digest()
        try:
            yield
        finally:
            self._digest = b""

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._digest[:16]) or super().generate_trace_id()

    def generate_span_id(self) -> int:
        return int.from_bytes(self._digest[16:24]) or super().generate_span_id()


class Tracer(MetricsCounter):
    def __init__(self, actor: str, namespace: str, site: Services) -> None:
        super().__init__(site.clock)
        self._namespace, self._ids, self._actor = namespace, _Ids(), actor
        self._content = site.environ.get(CAPTURE_CONTENT, "").strip().lower() in ("true", "span_only")
        self._turn: ContextVar[Span] = ContextVar("turn", default=trace.INVALID_SPAN)
        self._call: ContextVar[Span] = ContextVar("call", default=trace.INVALID_SPAN)
        service = {
            "service.name": site.environ.get("OTEL_SERVICE_NAME") or "populace",
            "service.namespace": namespace,
            "service.instance.id": f"{actor}@{site.node_ip}:{os.getpid()}",
        }
        # Not the global provider: libraries' own spans may quote errors, and with them text and secrets.
        self._provider = TracerProvider(
            resource=Resource.create(service), id_generator=self._ids, shutdown_on_exit=False
        )
        delay = None if site.environ.get("OTEL_BSP_SCHEDULE_DELAY") else EXPORT_DELAY_MILLISECONDS
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=delay))
        self._tracer = self._provider.get_tracer("populace")

    async def flush(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    @contextmanager
    def accepting(self, actor: str, traceparent: str | None) -> Iterator[Mapping[str, str]]:
        entity = actor.partition("/")[2]
        with self._span(
            f"accept {entity}", SpanKind.SERVER, {"gen_ai.agent.name": entity}, _parent(traceparent)
        ):
            yield {"traceparent": own} if (own := self.traceparent()) else {}

    def start(self, actor: str, item: Item, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        if item.kind in ERRANDS:
            return super().start(actor, item, work)
        entity = actor.partition("/")[2]
        conversation = json.dumps([self._namespace, actor, item.origin.owner, item.origin.conversation])
        attributes: dict[str, str | bool] = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": entity,
            "gen_ai.conversation.id": hashlib.sha256(conversation.encode()).hexdigest()[:16],
            "populace.actor": self._actor,
            "populace.message.id": item.id,
            "populace.resumed": item.status != "queued",
        }
        with self._ids.derived(f"{conversation} {item.number} {item.accepted_at}"):
            span = self._tracer.start_span(
                f"invoke_agent {entity}",
                _parent(item.body.get("traceparent")),
                attributes=attributes,
                start_time=int(item.accepted_at * 1e9),
            )
        with trace.use_span(span), _holding(self._turn, span):  # the task takes a copy of this context
            return super().start(actor, item, work)

    def saw(self, item: Item, event: Event, entry: Entry) -> None:
        """The writer calls this in the context of the task that wrote the event."""
        super().saw(item, event, entry)
        turn, call = self._turn.get(), self._call.get()
        match event:
            case Received():
                self._capture_message(turn, "gen_ai.input.messages", event.text, role="user")
            case ApprovalAsked():
                call.set_attribute("populace.approval.id", event.approval)
            case CallRefused():
                call.set_attribute("populace.gate", event.gate)
            case ToolFinished():
                self._capture(call, "gen_ai.tool.call.result", event.text)
                if event.is_error:
                    _fail(call, "tool_error")
            case TurnEnded():
                turn.set_attributes({"populace.turn.status": event.status, **_tokens(event.usage)})
                reason = "stop" if event.status == "done" else "error"
                self._capture_message(
                    turn, "gen_ai.output.messages", event.reply, role="assistant", finish_reason=reason
                )
                if event.status == "failed":
                    _fail(turn, "turn_failed")
                turn.end()

    async def complete(self, model: Model, inference: ModelServer, request: Request, sink: TextSink) -> Reply:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": (provider := _provider(inference)),
            "gen_ai.request.model": inference.model,
            "gen_ai.request.temperature": request.temperature,
            "gen_ai.request.max_tokens": request.max_tokens,
        }
        self._turn.get().set_attribute("gen_ai.provider.name", provider)
        with self._span(f"chat {inference.model or ''}".strip(), SpanKind.CLIENT, attributes) as span:
            reply = await super().complete(model, inference, request, sink)
            reason = "tool_call" if reply.message.calls else _FINISH_REASONS[reply.stop]
            span.set_attributes(_tokens(reply.usage))
            span.set_attributes(
                {"gen_ai.response.model": reply.model, "gen_ai.response.finish_reasons": [reason]}
            )
            return reply

    @contextmanager
    def calling(self, call: ToolCall) -> Iterator[None]:
        name = call.name[:80]
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        with (
            self._span(f"execute_tool {name}", SpanKind.INTERNAL, attributes) as span,
            _holding(self._call, span),
        ):
            self._capture(span, "gen_ai.tool.call.arguments", call.arguments)
            yield

    def traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier.get("traceparent")

    def relaying(self, actor: str, tool: str, traceparent: str | None) -> AbstractContextManager[object]:
        """The MCP SDK passes the current span on to the server, in the request's `_meta`."""
        if traceparent is None:
            return nullcontext()
        attributes = {"mcp.method.name": "tools/call", "gen_ai.tool.name": tool, "populace.actor": actor}
        return self._span(f"tools/call {tool}", SpanKind.CLIENT, attributes, _parent(traceparent))

    @contextmanager
    def _span(
        self, name: str, kind: SpanKind, attributes: Mapping[str, Any], parent: Context | None = None
    ) -> Iterator[Span]:
        """An error is recorded by its type alone, since its message may quote the conversation."""
        given = {key: value for key, value in attributes.items() if value is not None}
        with self._tracer.start_as_current_span(
            name, parent, kind, given, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except BaseException as error:
                _fail(span, type(error).__name__)
                raise

    def _capture(self, span: Span, key: str, text: str) -> None:
        if self._content:
            span.set_attribute(key, text[:MAX_CONTENT_CHARS].encode(errors="replace").decode())

    def _capture_message(self, span: Span, key: str, text: str, **fields: str) -> None:
        if self._content:
            parts = [{"type": "text", "content": text[:MAX_CONTENT_CHARS]}]
            span.set_attribute(key, json.dumps([{**fields, "parts": parts}]))


@contextmanager
def _holding(variable: ContextVar[Span], span: Span) -> Iterator[None]:
    token = variable.set(span)
    try:
        yield
    finally:
        variable.reset(token)


def _parent(traceparent: str | None) -> Context:
    """A missing or malformed header begins a new trace."""
    return _W3C.extract({"traceparent": traceparent or ""}, Context())


def _provider(server: ModelServer) -> str:
    """As the conventions name it. Many providers speak OpenAI's API."""
    address = server.base_url or ""
    return next((name for host, name in _PROVIDERS.items() if host in address), server.provider)


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _tokens(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }
