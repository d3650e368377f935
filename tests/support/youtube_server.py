"""A stand-in for YouTube, behind a proxy that takes every tunnel to it. The real libraries talk to it."""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager, suppress

from aiohttp import web

HOST = "www.youtube.com"
PROXY_LOGIN = "ada:proxy-password"
TALK, SILENT, ADULT, GUARDED = "talk_-01234", "silent01234", "adult012345", "guarded0123"

_KEY = "the-page-key"
_STATUSES = {
    TALK: {"status": "OK"},
    SILENT: {"status": "OK"},
    ADULT: {"status": "LOGIN_REQUIRED", "reason": "This video may be inappropriate for some users."},
    GUARDED: {"status": "LOGIN_REQUIRED", "reason": "Sign in to confirm you’re not a bot"},
}
_CAPTIONS = {
    "de": '<text start="0" dur="2">Grüße</text>',
    "en-GB": '<text start="0.5" dur="2">It&amp;#39;s an</text><text start="3" dur="2">otter</text>'
    + "".join(f'<text start="{60 * n}" dur="2">minute {n} {"and on " * 30}</text>' for n in range(1, 70)),
    "en": '<text start="0" dur="2">its an odder</text>',
}


def serve_youtube(website):
    async def player(request):
        body = await request.json()
        if request.query.get("key") != _KEY or "client" not in body["context"]:
            raise web.HTTPBadRequest
        gone = {"status": "ERROR", "reason": "This video is unavailable"}
        answer = {"playabilityStatus": _STATUSES.get(body["videoId"], gone)}
        if body["videoId"] == TALK:
            tracks = [
                {
                    "baseUrl": f"https://{HOST}/api/timedtext?lang={code}",
                    "name": {"runs": [{"text": code}]},
                    "languageCode": code,
                    "kind": "asr" if code == "en" else "",
                }
                for code in reversed(_CAPTIONS)
            ]
            answer["captions"] = {"playerCaptionsTracklistRenderer": {"captionTracks": tracks}}
        return web.json_response(answer)

    async def captions(request):
        text = f"<transcript>{_CAPTIONS[request.query['lang']]}</transcript>"
        return web.Response(text=text, content_type="text/xml")

    async def search(request):
        body = await request.json()
        if body["context"]["client"]["clientName"] != "WEB":
            raise web.HTTPBadRequest
        if body["query"] == "withheld":
            return web.json_response({"responseContext": {}})
        if body["query"] == "too often":
            raise web.HTTPTooManyRequests
        videos = [
            {
                "videoRenderer": {
                    "videoId": f"video{number:06}",
                    "title": {"runs": [{"text": f"{body['query']} {number}"}]},
                    "ownerText": {"runs": [{"text": "River Films"}]},
                    "lengthText": {"simpleText": "1:02:03"},
                    "viewCountText": {"simpleText": "1,234 views"},
                }
            }
            for number in range(10)
        ]
        sections = {"sectionListRenderer": {"contents": [{"itemSectionRenderer": {"contents": videos}}]}}
        return web.json_response(
            {"contents": {"twoColumnSearchResultsRenderer": {"primaryContents": sections}}}
        )

    for path in ("/", "/watch"):
        website.page(
            path, f'<script>ytcfg.set({{"INNERTUBE_API_KEY": "{_KEY}"}});</script>', kind="text/html"
        )
    website.routes |= {
        "/youtubei/v1/player": player,
        "/api/timedtext": captions,
        "/youtubei/v1/search": search,
    }


@asynccontextmanager
async def proxy_to(website):
    """Yields the proxy's URL."""

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if (
            not head.startswith(f"CONNECT {HOST}:443 ".encode())
            or b64encode(PROXY_LOGIN.encode()) not in head
        ):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", website.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
        yield f"http://{PROXY_LOGIN}@127.0.0.1:{server.sockets[0].getsockname()[1]}"
