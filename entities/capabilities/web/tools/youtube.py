"""Searches YouTube, and reads a video's transcript. Neither needs a key."""

from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from entities.capabilities.web import youtube
from entities.capabilities.web.needs import lacks_unless
from entities.capabilities.web.reading import Page, in_child, read_on
from entities.interface import (
    Arguments,
    ConfigError,
    Context,
    Declaration,
    Family,
    Result,
    Secrets,
    Switch,
    require_extra,
    tool,
)


class YoutubeSettings(Switch):
    path = "tools.youtube"

    proxy: str | None = Field(
        None, description="An HTTP proxy's URL. Put one with a password in a ${VARIABLE}."
    )


class Transcribe(Arguments):
    url: Annotated[str, Field(max_length=2000), AfterValidator(youtube.video_id)] = Field(
        description="A link to the video, or its id."
    )
    language: Annotated[str, StringConstraints(strip_whitespace=True, max_length=20)] | None = Field(
        None, description="A code such as de. Default: English, else what there is."
    )
    offset: int = Field(0, ge=0, description="Where to read on, if the text was cut.")


class Search(Arguments):
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400)]
    max_results: int = Field(5, ge=1, le=20)


def _ready(entity: Declaration, secrets: Secrets) -> str:
    """The proxy, if there is one."""
    require_extra("youtube")
    proxy = secrets.expand(entity.section(YoutubeSettings).proxy or "").strip()
    try:
        usable = (parts := urlsplit(proxy)).scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if proxy and not usable:
        raise ConfigError("`tools.youtube.proxy` must be a URL such as http://proxy.example:3128.")
    return proxy


async def _ask(ctx: Context, **request: object) -> Any:
    proxy = _ready(ctx.entity, ctx.site.secrets)
    ctx.redactor.add(unquote(urlsplit(proxy).password or ""))
    request |= {"proxy": proxy, "trust_file": ctx.site.environ.get("SSL_CERT_FILE")}
    return await in_child(ctx, "Asking YouTube", youtube.SCRIPT, request, online=True)


@tool(Transcribe, repeatable=True, untrusted=True)
async def get_youtube_transcript(ctx: Context, call: Transcribe) -> Result:
    """Read a YouTube video's captions, with their times."""

    async def load() -> Page:
        return Page(*await _ask(ctx, video=call.url, language=call.language))

    return await read_on(ctx, ("youtube", call.url, call.language), call.offset, load)


@tool(Search, repeatable=True, untrusted=True)
async def search_youtube(ctx: Context, call: Search) -> dict[str, Any]:
    """Search YouTube for videos."""
    return {"results": await _ask(ctx, query=" ".join(call.query.split()), count=call.max_results)}


FAMILY = Family(
    "Search YouTube, and read transcripts.",
    [get_youtube_transcript, search_youtube],
    switch=YoutubeSettings,
    extra="youtube",
    lacks=lacks_unless(_ready),
)
