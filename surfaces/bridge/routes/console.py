"""The console's files, and the views of the fleet that were made for it."""

import asyncio
import json
import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from aiohttp import web
from pydantic import Field

from entities import silence
from entities.budget import ledger, tally
from entities.budget.ledger import Amount
from entities.config.declaration import ID_PATTERN
from entities.errors import NotFound, TooLarge
from entities.store import inbox
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.world import libraries
from surfaces import console
from surfaces.bridge.access import readable
from surfaces.bridge.routes.messages import Name
from surfaces.bridge.routing import Call, Shape, route
from surfaces.console import declarations, markdown
from surfaces.console.declarations import Source
from surfaces.messages import require_entity

MAX_MARKDOWN_CHARS = 50_000
MAX_LISTED = 100
FOLDER = Path(console.__file__).parent
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'",
    "style-src 'self'",
    "connect-src 'self' blob:",  # the textures inside a GLB are read as blobs
    "frame-src 'self'",
    "img-src 'self' blob: data:",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy allowed, innerHTML and its kin throw
    "trusted-types 'none'",
)
SANDBOX_POLICY = (
    "sandbox allow-scripts",  # an origin of its own, and so none of the console's storage
    "default-src 'none'",
    "worker-src blob:",
    "base-uri 'none'",
    "frame-ancestors 'self'",
)


class Texts(Shape):
    texts: list[str] = Field(max_length=200, description=f"{MAX_MARKDOWN_CHARS:,} characters in all.")


class Among(Shape):
    entities: str = Field(
        "", pattern=f"^({ID_PATTERN}(,{ID_PATTERN}){{0,99}})?$", description="Up to 100 ids, with commas."
    )


class Edited(Shape):
    text: str
    version: str | None = Field(None, description="As it was read. Leave it out to declare a new Entity.")


class Place(Shape):
    conversation: Name = "main"
    person: Name | None = None


@dataclass(frozen=True, slots=True)
class Trees:
    trees: list[list[markdown.Element | str]]


@dataclass(frozen=True, slots=True)
class Standing:
    spend: Amount
    reasons: list[silence.Reason]


@dataclass(frozen=True, slots=True)
class Overview:
    total: int
    awake: int
    paused: bool
    spend: Amount
    entities: dict[str, Standing]


@dataclass(frozen=True, slots=True)
class Conversation:
    owner: str
    conversation: str
    active_at: float


@dataclass(frozen=True, slots=True)
class Conversations:
    conversations: list[Conversation]


@dataclass(frozen=True, slots=True)
class Unanswered:
    id: str
    text: str
    files: list[str]


@dataclass(frozen=True, slots=True)
class Inbox:
    messages: list[Unanswered]


def _allowed(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"


@cache
def _page_policy() -> tuple[str, ...]:
    """The one inline script is the import map. Rapier is WebAssembly."""
    (imports,) = re.findall(r'"importmap">(.*?)</script>', (FOLDER / "index.html").read_text("utf-8"), re.S)
    return (*POLICY, f"script-src 'self' 'wasm-unsafe-eval' {_allowed(imports)}")


def _headers(media_type: str, policy: tuple[str, ...]) -> dict[str, str]:
    return {
        "Content-Type": f"{media_type}; charset=utf-8",
        "Content-Security-Policy": "; ".join(policy),
        "Cross-Origin-Opener-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }


def _file(path: Path) -> web.FileResponse:
    return web.FileResponse(
        path, headers=_headers(MEDIA_TYPES.get(path.suffix, "text/plain"), _page_policy())
    )


@route("GET", "/", "anyone")
async def get_page(call: Call) -> web.StreamResponse:
    """The console. Its files hold nothing about the fleet."""
    return _file(FOLDER / "index.html")


@route("GET", "/console/{folder}/{file}", "anyone")
async def get_asset(call: Call) -> web.StreamResponse:
    """One of the console's scripts, style sheets or icons."""
    name = "{folder}/{file}".format_map(call.request.match_info)
    if not re.fullmatch(r"[a-z]{1,40}/[a-z-]{1,40}\.(js|css|svg)", name) or not (FOLDER / name).is_file():
        raise NotFound("The console has no such file.")
    return _file(FOLDER / name)


@route("GET", "/console/libraries/{package}/{folder}/{file}", "anyone")
async def get_library(call: Call) -> web.StreamResponse:
    """A file of three.js or Rapier, once they are installed."""
    name = "{package}/{folder}/{file}".format_map(call.request.match_info)
    folder = libraries.folder(call.site.home, call.site.environ)
    if name not in libraries.FILES or not folder.is_dir():
        raise NotFound("The console has no such file.")
    return _file(folder / name)


@route("GET", "/console/sandbox", "anyone")
async def get_sandbox(call: Call) -> web.Response:
    """The frame in which a world's programs run. It can load nothing and reach nothing."""
    script = (FOLDER / "world" / "sandbox.js").read_text("utf-8")
    headers = _headers("text/html", (*SANDBOX_POLICY, f"script-src 'unsafe-eval' {_allowed(script)}"))
    return web.Response(body=f"<!doctype html><script>{script}</script>".encode(), headers=headers)


@route("POST", "/api/markdown", "guest", max_body_bytes=2**20)
async def parse_markdown(call: Call, body: Texts) -> Trees:
    """Each text as a tree of elements that is safe to show. 429 once a token has had its share of the CPU."""
    if sum(map(len, body.texts)) > MAX_MARKDOWN_CHARS:
        raise TooLarge(f"These texts may have {MAX_MARKDOWN_CHARS:,} characters in all.")
    return Trees(await call.access.compute(call.token, lambda: [markdown.parse(text) for text in body.texts]))


@route("GET", "/api/overview")
async def get_overview(call: Call, query: Among) -> Overview:
    """The fleet's totals and, for a page of Entities, today's spend and why each is silent. It wakes nobody."""
    now = call.site.clock()
    day = ledger.day_of(now)
    await tally.catch_up(call.site.store, day, None, in_dollars=True)

    def read(tx: Tx) -> Overview:
        standings = {}
        for id in filter(None, query.entities.split(",")):
            with suppress(NotFound):  # deleted since it was listed
                standings[id] = Standing(ledger.spent(tx, id, day), silence.reasons(tx, id, now))
        return Overview(
            total=tx.value("SELECT COUNT(*) FROM entities WHERE declaration IS NOT NULL"),
            awake=tx.value("SELECT COUNT(*) FROM actors WHERE awake = 1 AND name LIKE ?", entity_actor("%")),
            paused=bool(tx.value("SELECT paused FROM fleet")),
            spend=ledger.spent_by_fleet(tx, day),
            entities=standings,
        )

    return await call.site.store.read(read)


@route("GET", "/api/entities/{id}/yaml")
async def get_yaml(call: Call) -> Source:
    """Its declaration as text, without its templates and defaults."""
    return await call.site.store.read(declarations.read, call.entity)


@route("PUT", "/api/entities/{id}/yaml")
async def put_yaml(call: Call, body: Edited) -> Source:
    """412 if it has changed since `version`; with no `version`, 409 if it exists."""
    id, site = call.entity, call.site
    declared = await asyncio.to_thread(declarations.from_text, body.text)
    source = await site.store.write(declarations.write, id, declared, body.version, site.home.folder(id))
    site.fleet.nudge(entity_actor(id), asleep=False)
    return source


@route("GET", "/api/entities/{id}/conversations", "guest")
async def list_conversations(call: Call) -> Conversations:
    """Your latest 100 conversations, the newest first. An Operator also gets the latest 100 of other people."""
    id, me = call.entity, call.token.person

    def read(tx: Tx) -> Conversations:
        require_entity(tx, id)
        return Conversations([
            Conversation(**row)
            for test in (("=", "<>") if call.token.role == "operator" else ("=",))
            for row in tx.all(
                "SELECT owner, conversation, MAX(accepted_at) AS active_at FROM inbox"
                f" WHERE actor = ? AND kind IN (?, ?) AND owner {test} ?"
                " GROUP BY owner, conversation ORDER BY active_at DESC LIMIT ?",
                *(entity_actor(id), inbox.MESSAGE, inbox.FORK, me, MAX_LISTED),
            )
        ])  # fmt: skip

    return await call.site.store.read(read)


@route("GET", "/api/entities/{id}/inbox", "guest")
async def list_unanswered(call: Call, query: Place) -> Inbox:
    """A conversation's first 100 messages whose turns have not ended. One that is queued has no event yet."""
    id, owner = call.entity, readable(call.token, query.person) or call.token.person

    def read(tx: Tx) -> Inbox:
        require_entity(tx, id)
        rows = tx.all(
            "SELECT id, body FROM inbox WHERE actor = ? AND owner = ? AND conversation = ? AND kind = ?"
            " AND due_at IS NOT NULL ORDER BY number LIMIT ?",
            *(entity_actor(id), owner, query.conversation, inbox.MESSAGE, MAX_LISTED),
        )
        bodies = ((row["id"], json.loads(row["body"])) for row in rows)
        return Inbox([
            Unanswered(id, body.get("text", ""), [file["name"] for file in body.get("files", ())])
            for id, body in bodies
        ])  # fmt: skip

    return await call.site.store.read(read)


ROUTES = [
    get_page,
    get_asset,
    get_library,
    get_sandbox,
    parse_markdown,
    get_overview,
    get_yaml,
    put_yaml,
    list_conversations,
    list_unanswered,
]
