"""Stand-ins for search providers, which hold a client to each one's documented rules."""

from aiohttp import web
from ddgs.base import BaseSearchEngine
from ddgs.results import TextResult

PAGES = [(f"Otters {n}", f"https://otters.test/{n}", f"Otters & seals, part {n}") for n in range(25)]


class Searxng:
    """docs.searxng.org/dev/search_api.html. JSON is off until settings.yml lists it."""

    def __init__(self, website, prefix=""):
        self.formats = ["html", "json"]
        self.pages = PAGES
        self.unresponsive = []
        self._elsewhere = website.url("/elsewhere")
        website.routes[f"{prefix}/search"] = self._search

    async def _search(self, request):
        query, output = request.query.get("q"), request.query.get("format", "html")
        if output not in self.formats:
            raise web.HTTPForbidden
        if not query:
            return web.json_response({"error": "No query"}, status=400)
        if query.startswith("!!"):
            raise web.HTTPFound(self._elsewhere)
        if output == "html":
            return web.Response(text="<html></html>", content_type="text/html")
        results = [{"title": title, "url": url, "content": text} for title, url, text in self.pages]
        return web.json_response(
            {"query": query, "results": results, "unresponsive_engines": self.unresponsive}
        )


class Brave:
    """Brave's Web Search API. An answer with no hits has no `web`."""

    def __init__(self, website, key):
        self.pages = PAGES
        self.quota = 100
        self._key = key
        website.routes["/res/v1/web/search"] = self._search

    async def _search(self, request):
        query, count = request.query.get("q", ""), int(request.query.get("count", 20))
        if request.headers.get("X-Subscription-Token") != self._key:
            return self._error(422, "SUBSCRIPTION_TOKEN_INVALID")
        valid_query = 1 <= len(query) <= 400 and len(query.split()) <= 50
        if not (
            valid_query and 1 <= count <= 20 and request.headers["Accept"] in ("application/json", "*/*")
        ):
            return self._error(422, "VALIDATION")
        if self.quota <= 0:
            return self._error(429, "RATE_LIMITED")
        self.quota -= 1
        marked = "{}" if request.query.get("text_decorations") == "false" else "<strong>{}</strong>"
        results = [
            {"title": title, "url": url, "description": marked.format(text.replace("&", "&amp;"))}
            for title, url, text in self.pages[:count]
        ]
        found = {"web": {"type": "search", "results": results}} if results else {}
        response = web.json_response({"type": "search", "query": {"original": query}, **found})
        response.enable_compression()
        return response

    def _error(self, status, code):
        return web.json_response({"type": "ErrorResponse", "error": {"code": code}}, status=status)


def offline_ddgs(monkeypatch, search):
    """Leave the real library one engine, which has no connection and answers with `search(query)`."""

    class Engine(BaseSearchEngine):
        name = provider = "offline"
        category = "text"

        def __init__(self, **options):
            pass

        def build_payload(self, *arguments, **options):
            raise AssertionError("this engine sends no request")

        def search(self, query, **options):
            return [TextResult(title=title, href=url, body=text) for title, url, text in search(query)]

    monkeypatch.setattr("ddgs.ddgs.DDGS._get_engines", lambda *arguments: [Engine()])
