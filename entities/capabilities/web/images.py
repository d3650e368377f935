"""Three kinds of image server, each reduced to a request and the picture in its answer."""

from base64 import b64decode
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urljoin, urlsplit

from entities.base import attachments
from entities.base.json_size import check_values
from entities.interface import Context, ToolError

if TYPE_CHECKING:
    from entities.capabilities.web.client import Response

MAX_ANSWER_BYTES = attachments.MAX_BYTES * 3 // 2
"""Room for the largest file in Base64."""


@dataclass(frozen=True, slots=True)
class Server:
    backend: Literal["openai", "local", "fal"]
    url: str
    model: str | None
    key: str | None
    timeout_seconds: float


async def generate(ctx: Context, server: Server, prompt: str, size: str | None, avoid: str) -> bytes:
    from entities.capabilities.web.client import client_of_service

    response = await client_of_service(ctx, server.url).request(
        "POST",
        server.url,
        headers={"Authorization": f"{'Key' if server.backend == 'fal' else 'Bearer'} {server.key}"}
        if server.key
        else None,
        json=_request(server, prompt, size, avoid),
        timeout_seconds=server.timeout_seconds,
        max_bytes=MAX_ANSWER_BYTES,
        follow_redirects=False,
    )
    check_values(response.body)
    if not response.ok:
        raise ToolError(_failure(ctx, server, response))
    match response.json():
        case {"has_nsfw_concepts": [True, *_]}:  # fal then sends a black picture
            raise ToolError("The image server's safety checker withheld the picture.")
        case {"data": [{"b64_json": str(encoded)}, *_]} | {"images": [str(encoded), *_]} if encoded:
            return _decode(encoded)
        case {"data": [{"url": str(url)}, *_]} | {"images": [{"url": str(url)}, *_]}:
            return _decode(url) if url.startswith("data:") else await _download(ctx, server, url)
    raise ToolError("The image server's answer holds no picture. An Operator should check `tools.imagegen`.")


def _request(server: Server, prompt: str, size: str | None, avoid: str) -> dict[str, Any]:
    edges = dict(zip(("width", "height"), map(int, size.split("x")), strict=True)) if size else {}
    body: dict[str, Any]
    if server.backend == "local":
        model = server.model and {"sd_model_checkpoint": server.model}
        body = {"prompt": prompt, "negative_prompt": avoid, "override_settings": model, **edges}
    else:
        body = {"prompt": f"{prompt}\n\nLeave out: {avoid}" if avoid else prompt}
        # OpenAI's models refuse `response_format`. With `sync_mode`, fal sends the picture and keeps no copy.
        body |= (
            {"model": server.model, "size": size}
            if server.backend == "openai"
            else {"image_size": edges, "sync_mode": True}
        )
    return {key: value for key, value in body.items() if value}


def _failure(ctx: Context, server: Server, response: "Response") -> str:
    match response.json():
        case {"error": {"message": str(detail)}}:
            pass
        case _:
            detail = response.text if "html" not in response.media_type else ""
    if response.status == 404 and server.backend == "local":
        detail = "It must be started with --api."
    return f"The image server answered {response.status}. {ctx.redactor(detail)[:500]}".strip()


def _decode(encoded: str) -> bytes:
    try:
        return b64decode(encoded.rpartition(",")[2])
    except ValueError:
        raise ToolError("The image server's picture is not valid Base64.") from None


async def _download(ctx: Context, server: Server, link: str) -> bytes:
    """With no key. The server chose this address, so it may be private only if it is the server's own."""
    from entities.capabilities.web.client import client_for, client_of_service

    url = urljoin(server.url, link)
    its_own = urlsplit(url)[:2] == urlsplit(server.url)[:2]
    client = client_of_service(ctx, url) if its_own else client_for(ctx, ("https", "http"))
    response = await client.request(
        "GET", url, timeout_seconds=60, max_bytes=attachments.MAX_BYTES, follow_redirects=not its_own
    )
    if not response.ok:
        raise ToolError(f"The picture was made, but its address answered {response.status}.")
    return response.body
