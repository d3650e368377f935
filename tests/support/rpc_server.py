"""A JSON-RPC server on a test's website."""

import json

from aiohttp import web

PASSWORD = "pass-word-123456"


def serve_rpc(website, scheme, path="/rpc"):
    def answer(call, request):
        reply = {"id": call["id"]} | ({"jsonrpc": "2.0"} if "jsonrpc" in call else {"error": None})
        match call["method"]:
            case "echo":
                return reply | {"result": call}
            case "headers":
                return reply | {"result": [dict(request.headers), request.path, PASSWORD]}
            case "large":
                return reply | {"result": "x" * 5000}
            case "garbled":
                return {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
            case "stray":
                return reply | {"id": 99, "result": 0}
        return reply | {"error": {"code": -32601, "message": "Method not found"}}

    async def over_http(request):
        if request.method != "POST" or request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        reply = answer(await request.json(), request)
        return web.json_response(reply, status=500 if reply.get("error") else 200)

    async def over_websocket(request):
        line = web.WebSocketResponse()
        await line.prepare(request)
        call = await line.receive_json()
        await line.send_str("welcome")
        await line.send_json({"jsonrpc": "2.0", "method": "tick", "params": []})
        await line.send_json({"jsonrpc": "2.0", "id": "other", "result": "not yours"})
        await line.send_bytes(json.dumps(answer(call, request)).encode())
        return line

    website.routes[path] = over_http if scheme == "http" else over_websocket
    return website.url(path).replace("http", scheme, 1)
