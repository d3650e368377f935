"""A model server that answers with the bytes that a test gives it, for what real servers get wrong."""

import json

from aiohttp import web


def sse(*events):
    data = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data: {text}\n\n" for text in data).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stream(*deltas):
    return sse(*(chunk(**delta) for delta in deltas), chunk("stop"), "[DONE]")


def refusal(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


class CannedServer:
    """`answer(body)` gives bytes or a response. Without one, `answers` are given in order."""

    def __init__(self):
        self.answers = []
        self.answer = lambda body: self.answers.pop(0)
        self.requests = []
        self.seen = []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        body = await request.json() if request.can_read_body else None
        self.requests.append(body)
        self.seen.append(request)
        answer = self.answer(body)
        if callable(answer):
            return await answer(request)
        return (
            web.Response(body=answer, content_type="text/event-stream")
            if isinstance(answer, bytes)
            else answer
        )
