from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    resource: dict


def _values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


class Collector:
    """Takes OTLP over HTTP. `raw` is every byte that it was sent."""

    def __init__(self):
        self.spans, self.raw = [], b""

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._export)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    async def _export(self, request):
        assert request.content_type == "application/x-protobuf"
        self.raw += (body := await request.read())
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                failed = span.status.code == span.status.STATUS_CODE_ERROR
                described = _values(span.attributes), _values(batch.resource.attributes)
                self.spans.append(Span(span.name, *ids, failed, *described))
        return web.Response(content_type="application/x-protobuf")
