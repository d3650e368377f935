"""The bridge actor: an HTTP server that checks each request before its route sees it."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from entities.api.access import NOBODY, Access, bearer
from entities.api.bodies import read_body
from entities.api.feeds import Feeds
from entities.api.routing import ADMITTED, BYTES, MAX_BODY_BYTES, Answer, Call, Route
from entities.api.supervisor_watch import SupervisorWatch
from entities.api.tail import Tail
from entities.api.wording import problems_of
from entities.base.errors import NotFound, NotOperator, StoreUnavailable, UserError
from entities.base.manifests import registry
from entities.runtime.placement import HEAD_BRIDGE
from entities.services.site import Services, Unreachable
from entities.store.database import Attributed
from surfaces.bridge.routes import every_route

log = logging.getLogger(__name__)

Endpoint = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Bridge:
    def __init__(self, name: str, site: Services) -> None:
        self._name, self._site = name, site
        self._access, self._feeds, self._tail = Access(site), Feeds(site), Tail(site.store)
        self._supervisor = SupervisorWatch(site.fleet)
        self._port: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def serve(self) -> None:
        sql = "SELECT settings FROM surfaces WHERE name = ?"
        settings = json.loads(await self._site.store.read(lambda tx: tx.value(sql, self._name)))
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[_errors_as_json])
        for route in every_route():
            app.router.add_route(route.method, route.path, self._endpoint(route))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, settings["host"], settings["port"], backlog=1024).start()
            self._port.set_result(runner.addresses[0][1])
            await self._supervisor.run(may_restart=self._name == HEAD_BRIDGE)
        finally:
            await runner.cleanup()
            await self._feeds.close()
            await self._tail.close()

    async def nudge(self) -> None:
        """The supervisor calls this to see that the bridge has not frozen."""

    async def port(self) -> int:
        """Return once the bridge listens."""
        return await asyncio.shield(self._port)

    def _endpoint(self, route: Route) -> Endpoint:
        body = TypeAdapter(route.body) if route.body and not route.takes_bytes else None
        known = (
            [field.alias or name for name, field in route.query.model_fields.items()] if route.query else []
        )
        # Browsers, OAuth servers and the senders of webhooks add parameters of their own.
        is_open = route.audience == "anyone" and (route.media == BYTES or route.takes_bytes)
        is_strict = bool(known) or not is_open

        async def endpoint(request: web.Request) -> web.StreamResponse:
            token = NOBODY
            if route.audience != "anyone":
                token = await self._access.identify(bearer(request.headers.get("Authorization", "")))
                if token.role not in ADMITTED[route.audience]:
                    raise NotOperator(f"A {token.role}'s token may not do this.")
            if not all(part.isprintable() for part in request.match_info.values()):
                raise NotFound("Nothing has that name.")
            arguments: dict[str, Any] = {}
            given = _parameters(request, known) if is_strict else {}
            if route.query:
                arguments["query"] = route.query.model_validate(given)
            if body:
                arguments["body"] = body.validate_json(
                    await read_body(request, route.max_body_bytes, route.max_values)
                )
            site = replace(self._site, store=Attributed(self._site.store, token.person))
            answer = await route.handler(
                Call(request, site, self._access, self._feeds, self._tail, self._supervisor, token),
                **arguments,
            )
            if isinstance(answer, web.StreamResponse):
                return answer
            return _json(answer if isinstance(answer, Answer) else Answer(answer, route.status))

        return endpoint


def _parameters(request: web.Request, known: Sequence[str]) -> dict[str, str]:
    """An empty one counts as left out."""
    for key in request.query:
        if key not in known:
            raise UserError(
                f"There is no query parameter {key[:80]!r}. This route takes {', '.join(known) or 'none'}."
            )
        if len(set(request.query.getall(key))) > 1:
            raise UserError(f"The query parameter {key!r} is given more than once.")
    return {key: value for key, value in request.query.items() if value != ""}


def _json(answer: Answer[Any]) -> web.Response:
    body = to_json(answer.value)
    return web.Response(
        body=body, status=answer.status, headers=answer.headers, content_type="application/json"
    )


@web.middleware
async def _errors_as_json(request: web.Request, handler: Endpoint) -> web.StreamResponse:
    more: dict[str, Any] = {}
    try:
        return await handler(request)
    except UserError as error:
        status, code, message = error.status, error.code, str(error)
    except ValidationError as error:
        more["fields"] = problems = problems_of(error)
        status, code = 400, UserError.code
        message = " ".join(f"{path}: {text}" if path else text for path, text in problems.items())
    except web.HTTPClientError as error:
        status, code = error.status, error.reason.upper().replace(" ", "_")
        message = f"{error.reason}. /openapi.json lists the routes."
        if status == 404 and registry().problems:
            message += f" These capabilities did not load: {', '.join(registry().problems)}."
    except (StoreUnavailable, Unreachable) as error:
        log.warning("%s %s: %s", request.method, request.path, error)
        cause = (
            "Its store is down or full" if isinstance(error, StoreUnavailable) else "An actor does not answer"
        )
        status, code, message = 503, "UNAVAILABLE", f"The fleet can't do this just now. {cause}. Try again."
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}
    text = message.encode(errors="replace").decode()
    return _json(Answer({"error": {"code": code, "message": text, **more}}, status, headers.get(status, {})))
