"""The executor's HTTP server: the token, then the fence, then each effect at most once."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import ValidationError

from entities.capabilities.execution.executor.actions import PAYLOADS, Payload, Scope
from entities.capabilities.execution.executor.leases import Leases
from entities.capabilities.execution.executor.ledger import Ledger
from entities.capabilities.execution.local import Machine, fleet_paths
from entities.capabilities.execution.wire import Reply, Request
from entities.capabilities.execution.workspace import MAX_FILE_BYTES
from entities.interface import Home, Refused, ToolError, UserError


class _Executor:
    def __init__(self, root: Path, token: str, machine: Machine, ledger: Ledger, leases: Leases) -> None:
        self._root = root
        self._authorization = f"Bearer {token}".encode()
        self._machine = machine
        self._ledger = ledger
        self._leases = leases
        self._under_way: dict[tuple[str, str], asyncio.Task[bytes]] = {}

    async def rpc(self, http: web.Request) -> web.Response:
        given = http.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            return _answer(_failure("The executor refused the token. Check tools.execution.token_env."), 401)
        try:
            request = Request.model_validate_json(await http.read())
            payload = PAYLOADS[request.action].model_validate_json(json.dumps(request.payload))
        except web.HTTPRequestEntityTooLarge:
            return _answer(_failure("The request is too large for the executor."), 413)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            return _answer(_failure(f"Bad request: {'.'.join(map(str, first['loc']))}: {first['msg']}"), 400)
        if request.epoch > self._ledger.epoch(request):
            self._ledger.advance(request)
            await asyncio.shield(self._leases.evict_before(request))
        if request.epoch < (newest := self._ledger.epoch(request)):
            stale = (
                f"{request.actor} is stale: its epoch is {request.epoch}, and the executor has seen {newest}."
            )
            return _answer(_failure(stale), 409)
        return _answer(
            await (self._once(request, payload) if payload.once else self._perform(request, payload))
        )

    async def finish(self) -> None:
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    async def _once(self, request: Request, payload: Payload) -> bytes:
        async def perform() -> bytes:
            try:
                reply = await self._perform(request, payload)
                self._ledger.finish(request, reply)
                return reply
            finally:
                del self._under_way[key]

        key = (request.entity, request.id)
        if self._ledger.begin(request):
            self._under_way[key] = asyncio.create_task(perform())
        if task := self._under_way.get(key):
            return await asyncio.shield(task)  # a caller that hangs up will ask again
        unknown = "The executor stopped in the middle of this request, so its outcome is unknown."
        return self._ledger.reply(request) or _failure(unknown)

    async def _perform(self, request: Request, payload: Payload) -> bytes:
        try:
            value = await payload.perform(Scope(request, self._machine, self._root, self._leases))
        except ToolError as error:
            return _failure(str(error), isinstance(error, Refused))
        return Reply[Any](ok=True, value=value).model_dump_json().encode()


def _failure(error: str, refused: bool = False) -> bytes:
    return Reply[None](ok=False, error=error, refused=refused).model_dump_json().encode()


def _answer(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


async def _health(http: web.Request) -> web.Response:
    return web.json_response({"ok": True})


@asynccontextmanager
async def serving(
    root: Path, token: str, environ: Mapping[str, str], *, confined: bool, host: str, port: int
) -> AsyncIterator[int]:
    """Serve, and yield the port. Leaving ends every process."""
    async with AsyncExitStack() as stack:
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Can't keep workspaces in {root}: {error.strerror}.") from None
        ledger, leases = Ledger(root / ".ledger.db"), Leases()
        stack.callback(ledger.close)
        expiring = asyncio.create_task(leases.expire())
        stack.push_async_callback(asyncio.wait, [expiring])
        stack.callback(expiring.cancel)
        private = [root, *fleet_paths(Home.of(environ), Path.cwd(), environ)]
        executor = _Executor(root, token, Machine(environ, confined, private), ledger, leases)
        stack.push_async_callback(executor.finish)
        app = web.Application(client_max_size=2 * MAX_FILE_BYTES)
        app.add_routes([web.post("/rpc", executor.rpc), web.get("/health", _health)])
        # Cancelling on hang-up is what ends a dead actor's `wait`, and so starts its leases' last seconds.
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UserError(f"Can't listen on {host}:{port}: {error.strerror}.") from None
        yield runner.addresses[0][1]
