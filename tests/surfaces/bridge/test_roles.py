import re
from typing import get_args

import pytest

from entities.base.events import Event
from surfaces.bridge.routes import every_route

# Written out, not read from the routes. Whatever is not listed here is for Operators alone.
OPEN = {
    "GET /health",
    "GET /",
    "GET /console/{folder}/{file}",
    "GET /console/libraries/{package}/{folder}/{file}",
    "GET /console/sandbox",
    "GET /console/pages",
}
GUESTS = {
    "GET /openapi.json",
    "GET /api/whoami",
    "DELETE /api/entities/{id}/files",
    "POST /api/markdown",
    "GET /api/entities/{id}/conversations",
    "GET /api/entities/{id}/inbox",
    "GET /api/entities",
    "GET /api/entities/{id}",
    "GET /api/entities/{id}/events",
    "GET /api/entities/{id}/stream",
    "POST /api/entities/{id}/messages",
    "GET /api/entities/{id}/messages/{mid}",
    "GET /api/entities/{id}/messages/{mid}/stream",
    "POST /api/entities/{id}/messages/{mid}/cancel",
    "POST /api/entities/{id}/reset",
    "POST /api/entities/{id}/compact",
    "GET /api/entities/{id}/events/{seq}/files/{file}",
    "GET /api/entities/{id}/memories",
    "DELETE /api/entities/{id}/memories/{memory}",
    "GET /api/entities/{id}/routines",
    "PATCH /api/entities/{id}/routines/{routine}",
    "DELETE /api/entities/{id}/routines/{routine}",
    "GET /api/entities/{id}/reminders",
    "PATCH /api/entities/{id}/reminders/{reminder}",
    "DELETE /api/entities/{id}/reminders/{reminder}",
    "GET /api/entities/{id}/world",
    "GET /api/entities/{id}/world/stream",
    "POST /api/entities/{id}/world/libraries",
    "GET /api/entities/{id}/blender",
    "GET /api/entities/{id}/blender/{project}/status",
    "GET /api/entities/{id}/blender/{project}/{revision}/{file}",
    "POST /v1/chat/completions",
    "GET /v1/models",
    "GET /api/stream",
    "POST /api/entities/{id}/messages/{mid}/results",
    "POST /api/entities/{id}/routines",
    "POST /api/entities/{id}/reminders",
}
PLAYERS = {
    "PUT /api/entities/{id}",
    "GET /api/entities/{id}/tools",
    "PUT /api/entities/{id}/tools",
    "GET /api/npcs/{id}/tools",
    "PUT /api/npcs/{id}/tools",
    "GET /api/mcp-presets",
    "POST /api/mcp-servers/preview",
    "GET /api/mcp-servers",
    "POST /api/mcp-servers",
    "POST /api/mcp-servers/import",
    "PATCH /api/mcp-servers/{id}",
    "DELETE /api/mcp-servers/{id}",
    "POST /api/mcp-servers/{id}/test",
    "GET /api/mcp-servers/{id}/oauth",
    "GET /api/entities/{id}/persona",
    "PATCH /api/entities/{id}/persona",
    "POST /api/mcp-servers/{id}/oauth",
    "DELETE /api/mcp-servers/{id}/oauth",
}
MEMBERS = {
    "POST /api/entities/{id}/code-tasks",
    "GET /code-tasks",
    "GET /code-tasks/{task_id}",
    "GET /code-tasks/{task_id}/receipts",
    "GET /code-tasks/{task_id}/diff",
    "POST /code-tasks/{task_id}/resume",
    "POST /code-tasks/{task_id}/steer",
    "POST /code-tasks/{task_id}/cancel",
    "GET /api/approvals",
    "POST /api/approvals/{approval}",
}
BY_OTHER_PROOF = {"GET /api/mcp-oauth/{issuer_hash}/callback", "POST /webhooks/{id}/{name}"}
BODIES = {"messages": {"text": "hi"}, "tools": {"grants": []}}


async def status(stage, route, headers, id="ada"):
    path = re.sub(r"\{[^}]*\}", "1", route.path.replace("{id}", id))
    request = stage.http.build_request(route.method, path, json=BODIES.get(path.rpartition("/")[2], {}))
    del request.headers["Authorization"]
    request.headers.update(headers)
    response = await stage.http.send(request, stream=True)  # some never end
    if response.status_code == 403:
        assert b"NOT_OPERATOR" in await response.aread()
    await response.aclose()
    return response.status_code


@pytest.mark.parametrize("role", [None, "wrong", "guest", "player", "member", "operator"])
async def test_every_route_in_each_role(stage, role):
    await stage.declare()
    known = role not in (None, "wrong")
    headers = await stage.headers_of(role) if known else {"Authorization": "Bearer wrong"} if role else {}
    admitted = OPEN | {"guest": GUESTS, "player": GUESTS | PLAYERS, "member": GUESTS | MEMBERS}.get(
        role, set()
    )
    wrong = {}
    for route in every_route():
        name, code = f"{route.method} {route.path}", await status(stage, route, headers)
        if name in BY_OTHER_PROOF:
            right = code == (404 if "webhooks" in name else 401)
        elif role == "operator" or name in admitted:
            right = code not in (401, 403) and code < 500
        else:
            right = code == (403 if known else 401)
        if not right:
            wrong[name] = code
        await stage.declare(restore=True)
    assert wrong == {}


async def test_a_token_reaches_only_its_entities(stage):
    await stage.declare("bob")
    headers = await stage.headers_of("player", ["ada", "b"])
    routes = [route for route in every_route() if route.path.startswith(("/api/entities/", "/api/npcs/"))]
    answers = {f"{route.method} {route.path}": await status(stage, route, headers, "bob") for route in routes}
    assert {name: code for name, code in answers.items() if code not in (400, 403)} == {}
    chat = {"model": "bob", "messages": [{"role": "user", "content": "hi"}]}
    assert (await stage.http.post("/v1/chat/completions", json=chat, headers=headers)).status_code == 403


async def test_a_player_changes_the_persona_and_sees_nothing_else(stage):
    await stage.declare()
    headers = await stage.headers_of("player")
    shown = (await stage.http.get("/api/entities/ada", headers=headers)).json()
    assert "base_url" not in str(shown)
    shown["declaration"]["values"] = ["${HOME}"]
    assert (await stage.http.put("/api/entities/ada", json=shown, headers=headers)).status_code == 200
    assert (
        await stage.http.put("/api/entities/ada", json={"grants": ["shell"]}, headers=headers)
    ).status_code == 403
    await stage.send()
    assert "${HOME}" in str(stage.model.requests[0]["messages"][0])


async def test_grants_are_replaced_under_an_etag_and_a_players_put_keeps_locked_ones(stage):
    await stage.declare(grants=["shell"])
    player, path = await stage.headers_of("player"), "/api/npcs/ada/tools"
    etag = {"If-Match": (await stage.http.get(path, headers=player)).headers["ETag"]}
    saved = await stage.http.put(path, json={"grants": ["current_time"]}, headers=player | etag)
    assert saved.json()["grants"] == ["current_time", "shell"]
    assert (await stage.http.put(path, json={"grants": []}, headers=etag)).status_code == 412
    assert (await stage.http.put(path, json={"grants": ["files"]}, headers=player)).status_code == 403
    assert (await stage.api("GET", "/api/grants", grant="current_time"))["entities"] == ["ada"]


@pytest.mark.on_both_stores
async def test_tokens_are_hashed_limited_and_expire(stage):
    await stage.declare()
    headers = await stage.headers_of("guest", expires_in=100, messages_per_minute=2)
    stored = await stage.site.store.read(lambda tx: tx.all("SELECT * FROM tokens"))
    assert headers["Authorization"][-20:] not in str([stored, await stage.api("GET", "/api/tokens")])

    async def send():
        response = await stage.http.post(
            "/api/entities/ada/messages", json={"text": "hi", "wait": 60}, headers=headers
        )
        return response.status_code

    assert [await send() for _ in range(3)] == [200, 200, 429]
    stage.skip(61)
    assert await send() == 200
    stage.skip(61)
    assert await send() == 401


async def test_openapi_has_every_route_and_event_type(stage):
    document = await stage.api("GET", "/openapi.json")
    assert all(route.method.lower() in document["paths"][route.path] for route in every_route())
    schemas = document["components"]["schemas"]
    assert {kind.__name__ for kind in get_args(Event)} | {"Delta", "Reset"} <= schemas.keys()
    assert set(re.findall(r"#/components/schemas/([^']+)", str(document))) <= schemas.keys()
