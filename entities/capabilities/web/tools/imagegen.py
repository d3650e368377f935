"""Makes a picture on an image server, and delivers it to the chat."""

import asyncio
import re
from collections import deque
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from entities.base import attachments
from entities.capabilities.web.images import Server, generate
from entities.capabilities.web.needs import credential, lacks_unless, service_url
from entities.interface import (
    Arguments,
    Context,
    Declaration,
    Family,
    Result,
    Secrets,
    Switch,
    ToolError,
    pay,
    tool,
)

OPENAI_URL, OPENAI_MODEL = "https://api.openai.com/v1", "gpt-image-2.6-flare"
FAL_URL, FAL_MODEL = "https://fal.run", "fal-ai/flux/schnell"
GENERATIONS, TXT2IMG = "/images/generations", "/sdapi/v1/txt2img"
MIN_EDGE, MAX_EDGE = 64, 4096

TOKENS_EACH, USD_EACH = 50_000, 0.2
"""What a picture counts as: about its price, in a large model's tokens."""

_FORMATS = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}


def _size(text: str) -> str:
    match = re.fullmatch(r"([0-9]{2,4}) ?[x×] ?([0-9]{2,4})", text.strip(), re.I)
    if match and all(MIN_EDGE <= int(edge) <= MAX_EDGE for edge in match.groups()):
        return f"{int(match[1])}x{int(match[2])}"
    if text.strip().lower() in ("", "auto"):
        return ""
    raise ValueError(f"expected WIDTHxHEIGHT, such as 1024x1024, with edges from {MIN_EDGE} to {MAX_EDGE}")


Size = Annotated[str, AfterValidator(_size)]


class ImagegenSettings(Switch):
    path = "tools.imagegen"

    enabled: bool = False
    backend: Literal["openai", "local", "fal"] | None = Field(
        None, description="Default: `local` if `local_url` is set, else `openai`."
    )
    base_url: str | None = Field(None, description="For `openai` and `fal`: another server with that API.")
    local_url: str | None = Field(None, description="For `local`: a Stable Diffusion web UI run with --api.")
    model: str | None = Field(None, description="For `local`: a checkpoint.")
    api_key_env: str | None = Field(
        None, description="For `openai`. Default, at OpenAI only: OPENAI_API_KEY."
    )
    fal_api_key_env: str = "FAL_API_KEY"
    size: Size = Field("", description="Where a call gives none. Default: the server's own.")
    timeout: float = Field(180, gt=0, description="Seconds allowed for one picture.")
    max_per_minute: int = Field(5, ge=1, description="Pictures.")
    usd_each: float | None = Field(None, ge=0, description="For `budget`. Default: 0.2, or 0 for `local`.")


class Draw(Arguments):
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    negative_prompt: str | None = Field(None, max_length=1000, description="What to leave out.")
    size: Size | None = Field(None, description="Such as 1024x1024 or 1536x1024.")


class _Recent(deque[float]):
    """When the last minute's pictures were asked for."""

    busy = False

    async def close(self) -> None:
        pass


def _server(entity: Declaration, secrets: Secrets) -> Server:
    settings = entity.section(ImagegenSettings)
    backend = settings.backend or ("local" if settings.local_url else "openai")
    model, key_env = secrets.expand(settings.model or "").strip(), None
    if backend == "local":
        url = service_url(secrets, settings.local_url or "", "tools.imagegen.local_url")
        url = url if urlsplit(url).path.strip("/") else url.rstrip("/") + TXT2IMG
    else:
        usual = OPENAI_URL if backend == "openai" else FAL_URL
        base = service_url(secrets, settings.base_url or usual, "tools.imagegen.base_url").rstrip("/")
        if backend == "fal":
            url, key_env = f"{base}/{model or FAL_MODEL}", settings.fal_api_key_env
        else:
            url, key_env = base.removesuffix(GENERATIONS) + GENERATIONS, settings.api_key_env
            if base == OPENAI_URL:  # OpenAI's key goes to no other server unless that is asked for
                model, key_env = model or OPENAI_MODEL, key_env or "OPENAI_API_KEY"
    return Server(backend, url, model, key_env and credential(secrets, key_env), settings.timeout)


def _gate(ctx: Context, call: Draw) -> None:
    """Nobody is asked to approve a picture that can't be made."""
    ctx.redactor.add(_server(ctx.entity, ctx.site.secrets).key)


@tool(Draw, untrusted=True, gate=_gate)
async def generate_image(ctx: Context, call: Draw) -> Result:
    """Make a picture from a description, and send it to the person."""
    settings = ctx.entity.section(ImagegenSettings)
    recent, now = ctx.resources.get(_Recent, _Recent), ctx.site.clock()
    while recent and recent[0] <= now - 60:
        recent.popleft()
    if len(recent) >= settings.max_per_minute:
        raise ToolError(f"You may make {settings.max_per_minute} pictures a minute. Try again later.")
    recent.append(now)

    prompt, avoid = ctx.redactor(call.prompt), ctx.redactor(call.negative_prompt or "")
    server = _server(ctx.entity, ctx.site.secrets)
    usd = settings.usd_each if settings.usd_each is not None else USD_EACH * (server.backend != "local")
    await pay(ctx, server.model or server.backend, TOKENS_EACH, usd)
    data = await generate(ctx, server, prompt, call.size or settings.size, avoid)
    kind = next((kind for kind, start in _FORMATS.items() if re.match(start, data, re.S)), None)
    if kind is None:
        raise ToolError("What the image server sent is not a PNG, JPEG, GIF or WebP picture.")
    file = await asyncio.to_thread(
        attachments.keep, ctx.folder, ctx.origin.person, f"image.{kind}", data, f"image/{kind}"
    )
    # The model is not shown the picture, since many read none.
    return Result(f"Sent the picture as {file.name}, id {file.id}.", files=(file,))


FAMILY = Family(
    "Make pictures, and send them to the chat.",
    [generate_image],
    switch=ImagegenSettings,
    lacks=lacks_unless(_server),
)
