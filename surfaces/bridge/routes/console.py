"""The console's files, and the views of the fleet that were made for it."""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aiohttp import web
from pydantic import Field

from entities.api.access import readable
from entities.api.routing import Call, Name, Shape, route
from entities.api.transfers import allowed_script, page_headers
from entities.base.errors import NotFound, TooLarge
from entities.base.manifests import NAME_PATTERN, ConsolePage, registry
from entities.config.declaration import ID_PATTERN
from entities.runtime import diagnosis
from entities.store import inbox, people
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import count_entities, require_entity
from entities.tools.hooks import Reason
from entities.world import libraries
from surfaces import console
from surfaces.console import declarations, markdown
from surfaces.console.declarations import Source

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


class Texts(Shape):
    texts: list[str] = Field(max_length=200, description=f"{MAX_MARKDOWN_CHARS:,} characters in all.")


class Among(Shape):
    entities: str = Field(
        "", pattern=f"^({ID_PATTERN}(,{ID_PATTERN}){{0,99}})?$", description="Up to 100 ids, with commas."
    )


class Unnamed(Shape):
    people: list[Name] = Field(max_length=1000)


class Edited(Shape):
    text: str
    version: str | None = Field(None, description="As it was read. Leave it out to declare a new Entity.")


class Place(Shape):
    conversation: Name = "main"
    person: Name | None = None
    message: Name | None = Field(None, description="Only this one, even if its turn has ended.")


@dataclass(frozen=True, slots=True)
class Trees:
    trees: list[list[markdown.Element | str]]


@dataclass(frozen=True, slots=True)
class SpentToday:
    tokens: int = 0
    usd: float = 0.0


@dataclass(frozen=True, slots=True)
class Standing:
    spend: SpentToday
    reasons: list[Reason]


@dataclass(frozen=True, slots=True)
class Overview:
    total: int
    awake: int
    paused: bool
    queue: str | None
    """Set while Entities wait for a place or a process. It says what would help."""
    spend: SpentToday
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
    resets: list[str]
    """Requests to start over, which wait for the turns before them."""
    decided: dict[str, str]
    """The decision on each approval that these turns asked for."""


@cache
def _page_policy() -> tuple[str, ...]:
    """The one inline script is the import map. Rapier is WebAssembly."""
    (imports,) = re.findall(r'"importmap">(.*?)</script>', (FOLDER / "index.html").read_text("utf-8"), re.S)
    return (*POLICY, f"script-src 'self' 'wasm-unsafe-eval' {allowed_script(imports)}")


def _file(path: Path) -> web.FileResponse:
    return web.FileResponse(
        path, headers=page_headers(MEDIA_TYPES.get(path.suffix, "text/plain"), _page_policy())
    )


@route("GET", "/", "anyone")
async def get_page(call: Call) -> web.StreamResponse:
    """The console. Its files hold nothing about the fleet."""
    return _file(FOLDER / "index.html")


@route("GET", "/console/pages", "anyone")
async def list_pages(call: Call) -> dict[str, list[ConsolePage]]:
    """The pages that each capability adds."""
    return {name: each.pages for name, each in registry().usable.items() if each.pages}


@route("GET", "/console/{folder}/{file}", "anyone")
async def get_asset(call: Call) -> web.StreamResponse:
    """A script, style sheet or icon: the console's own, or one in the `console` folder of that capability."""
    folder, file = call.request.match_info["folder"], call.request.match_info["file"]
    if re.fullmatch(NAME_PATTERN, folder) and re.fullmatch(r"[a-z][a-z0-9_-]{0,60}\.(js|css|svg)", file):
        owner = registry().usable.get(folder)
        for path in (FOLDER / folder / file, *([owner.folder / "console" / file] if owner else ())):
            if path.is_file():
                return _file(path)
    raise NotFound("The console has no such file.")


@route("GET", "/console/libraries/{package}/{folder}/{file}", "anyone")
async def get_library(call: Call) -> web.StreamResponse:
    """A file of three.js or Rapier, once they are installed."""
    name = "{package}/{folder}/{file}".format_map(call.request.match_info)
    folder = libraries.folder(call.site.home, call.site.environ)
    if name not in libraries.FILES or not folder.is_dir():
        raise NotFound("The console has no such file.")
    return _file(folder / name)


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
    ids = [id for id in query.entities.split(",") if id]
    spent: dict[str | None, SpentToday] = defaultdict(SpentToday)
    if budget := registry().usable.get("budget"):
        spent |= await budget.load("routes").spent_today(call.site, ids)

    def read(tx: Tx) -> Overview:
        standings = {}
        for id in ids:
            with suppress(NotFound):  # deleted since it was listed
                standings[id] = Standing(spent[id], diagnosis.reasons(tx, id, now))
        return Overview(
            total=count_entities(tx),
            awake=tx.value("SELECT COUNT(*) FROM actors WHERE awake = 1 AND name LIKE ?", entity_actor("%")),
            paused=bool(tx.value("SELECT paused FROM fleet")),
            queue=diagnosis.queue(tx, now),
            spend=spent[None],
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
                f" WHERE actor = ? AND kind NOT IN (?, ?, ?, ?, ?) AND owner {test} ?"
                " GROUP BY owner, conversation ORDER BY active_at DESC LIMIT ?",
                *(entity_actor(id), inbox.CALL, *inbox.ERRANDS, *inbox.CLEARING, me, MAX_LISTED),
            )
        ])  # fmt: skip

    return await call.site.store.read(read)


@route("GET", "/api/entities/{id}/inbox", "guest")
async def list_unanswered(call: Call, query: Place) -> Inbox:
    """A conversation's first 100 messages whose turns have not ended. One that is queued has no event yet."""
    id, owner = call.entity, readable(call.token, query.person) or call.token.person

    def read(tx: Tx) -> Inbox:
        require_entity(tx, id)
        where = "i.actor = ? AND i.owner = ? AND i.conversation = ? AND "
        where += "i.id = ?" if query.message else "i.due_at IS NOT NULL"
        given = (entity_actor(id), owner, query.conversation, *filter(None, [query.message]))
        sql = f"SELECT id, kind, body FROM inbox i WHERE {where} AND kind IN (?, ?) ORDER BY number LIMIT ?"
        rows = tx.all(sql, *given, inbox.MESSAGE, inbox.RESET, MAX_LISTED)
        bodies = ((row["id"], json.loads(row["body"])) for row in rows if row["kind"] == inbox.MESSAGE)
        sql = f"SELECT a.id, a.status FROM inbox i JOIN approvals a ON a.turn = i.number WHERE {where}"
        return Inbox(
            [
                Unanswered(id, body.get("text", ""), [file["name"] for file in body.get("files", ())])
                for id, body in bodies
            ],
            [row["id"] for row in rows if row["kind"] == inbox.RESET],
            {row["id"]: row["status"] for row in tx.all(sql, *given) if row["status"] != "pending"},
        )

    return await call.site.store.read(read)


@route("POST", "/api/names")
async def name_people(call: Call, body: Unnamed) -> dict[str, str]:
    """What each of these people is called."""
    return await call.site.store.read(lambda tx: {id: people.name_for(tx, id) for id in body.people})
