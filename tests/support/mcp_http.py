"""`mcp_server.Script` over streamable HTTP on loopback, and an OAuth server to put in front of it."""

import hashlib
import secrets
from base64 import urlsafe_b64encode

from aiohttp import web
from yarl import URL

from tests.support.mcp_server import Script


class HttpServer:
    def __init__(self, tools=("echo",), authorization=None):
        self.script = Script(tools)
        self.authorization, self.sessions, self.requests = authorization, set(), []
        self.unknown_session_status, self.keeps_sessions, self.port = 404, True, 0
        self.routes = [web.route("*", "/mcp", self._mcp)]

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.origin}/mcp"

    def count(self, method):
        return sum(message.get("method") == method for message in self.script.received)

    async def start(self):
        @web.middleware
        async def record(request, handler):
            self.requests.append(request)
            return await handler(request)

        app = web.Application(middlewares=[record])
        app.add_routes(self.routes)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def stop(self):
        await self._runner.cleanup()

    def refusal(self, request):
        if self.authorization and request.headers.get("Authorization") != self.authorization:
            return web.Response(status=401)
        return None

    async def _mcp(self, request):
        if (refusal := self.refusal(request)) is not None:
            return refusal
        if request.method != "POST":
            return web.Response(status=405)
        message, headers = await request.json(), {}
        if message.get("method") == "tools/call" and not self.keeps_sessions:
            self.sessions.clear()
        if message.get("method") == "initialize":
            headers["Mcp-Session-Id"] = secrets.token_hex()
            self.sessions.add(headers["Mcp-Session-Id"])
        elif request.headers.get("Mcp-Session-Id") not in self.sessions:
            return web.Response(status=self.unknown_session_status, text="No valid session ID provided")
        reply = self.script.answer(message)
        return web.json_response(reply, headers=headers) if reply else web.Response(status=202)


class OAuthServer(HttpServer):
    """Enforces registration, the redirect URI, PKCE, the resource, one-time codes and rotating refresh tokens."""

    def __init__(self, tools=("echo",)):
        super().__init__(tools)
        self.clients, self.codes, self.access, self.refresh, self.issued = {}, {}, set(), set(), []
        self.metadata = {}
        self.routes += [
            web.get("/.well-known/oauth-protected-resource/mcp", self._resource),
            web.get("/.well-known/oauth-authorization-server", self._metadata),
            web.post("/register", self._register),
            web.get("/authorize", self._authorize),
            web.post("/token", self._token),
        ]

    def refusal(self, request):
        if request.headers.get("Authorization", "").removeprefix("Bearer ") in self.access:
            return None
        challenge = f'Bearer resource_metadata="{self.origin}/.well-known/oauth-protected-resource/mcp"'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    async def _resource(self, request):
        return web.json_response({"resource": self.url, "authorization_servers": [self.origin]})

    async def _metadata(self, request):
        metadata = {
            "issuer": self.origin,
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        }
        return web.json_response(metadata | self.metadata)

    async def _register(self, request):
        client = await request.json() | {
            "client_id": secrets.token_hex(),
            "token_endpoint_auth_method": "none",
        }
        self.clients[client["client_id"]] = client
        return web.json_response(client, status=201)

    async def _authorize(self, request):
        query = request.query
        if (
            query["redirect_uri"] not in self.clients[query["client_id"]]["redirect_uris"]
            or query["resource"] != self.url
        ):
            raise web.HTTPBadRequest
        self.codes[code := secrets.token_hex()] = query["code_challenge"]
        raise web.HTTPFound(URL(query["redirect_uri"]).with_query(code=code, state=query["state"]))

    async def _token(self, request):
        form = await request.post()
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] in self.refresh
            self.refresh.discard(form["refresh_token"])
        else:
            proof = (
                urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
                .decode()
                .rstrip("=")
            )
            valid = self.codes.pop(form["code"], None) == proof
        if not valid:
            return web.json_response({"error": "invalid_grant"}, status=400)
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access.add(access)
        self.refresh.add(refresh)
        self.issued += [access, refresh]
        return web.json_response(
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}
        )
