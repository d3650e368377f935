"""A receiver that checks signatures with the specification's own library."""

import hmac
import json
from base64 import b64encode
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook

SECRET = "whsec_" + b64encode(b"thirty-two bytes of test secret!").decode()


@asynccontextmanager
async def receiver():
    """`statuses` are its next answers. `got` has each request's id and payload."""
    it = SimpleNamespace(statuses=[], got=[])

    async def take(request):
        body, headers = await request.text(), request.headers
        signed_at = datetime.fromtimestamp(
            int(headers["webhook-timestamp"]), UTC
        )  # a test may move the fleet's clock
        assert Webhook(SECRET).sign(headers["webhook-id"], signed_at, body) == headers["webhook-signature"]
        it.got.append((headers["webhook-id"], json.loads(body)))
        return web.Response(status=it.statuses.pop(0) if it.statuses else 204, headers={"Location": "/"})

    app = web.Application()
    app.router.add_post("/", take)
    async with TestServer(app) as server:
        it.url = str(server.make_url("/"))
        yield it


def as_github(body, delivery, secret=SECRET, event="issues"):
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {
        "X-Hub-Signature-256": f"sha256={signature}",
        "X-GitHub-Delivery": delivery,
        "X-GitHub-Event": event,
    }
