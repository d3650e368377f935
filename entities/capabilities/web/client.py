"""HTTP for tools: only to addresses that the guard admits, and bounded in time and size.

Each request goes to an address that the guard has just vetted, with the name only in `Host` and in the
TLS handshake, so there is no second look-up whose answer could differ. Connections are not kept: a pool
keyed by address would let one name's certificate vouch for another.
"""

import asyncio
import codecs
import gzip
import ssl
import zlib
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import httpx
from pydantic_core import from_json

from entities.gates.addresses import Guard
from entities.interface import Context, Refused, ToolError

MAX_BYTES = 5 * 1024 * 1024
MAX_REDIRECTS = 10
NEXT_ADDRESS_SECONDS = 3
"""How long one of a host's addresses may take to connect while others are left to try."""

_HARMLESS_HEADERS = ("accept", "accept-encoding", "accept-language", "user-agent")
"""All that follows a redirect to another origin. Any other header may be a credential."""


@dataclass(frozen=True, slots=True)
class Response:
    url: str
    """After redirects."""
    status: int
    headers: httpx.Headers
    charset: str | None
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def text(self) -> str:
        return self.body.decode(self.charset or "utf-8", "replace").removeprefix("\ufeff")

    def json(self) -> Any:
        """None if the body is not JSON, or is nested too deeply."""
        return read_json(self.text)


class WebClient:
    def __init__(self, guard: Guard, environ: Mapping[str, str], schemes: Sequence[str] = ("https",)) -> None:
        self._guard = guard
        self._schemes = schemes
        self._trust_file = environ.get("SSL_CERT_FILE")
        self._tls: ssl.SSLContext | None = None

    def check_url(self, url: str) -> None:
        self._guard.check_url(url, self._schemes)

    async def route(self, host: str, port: int) -> tuple[list[str], ssl.SSLContext]:
        """The only addresses at which this host may be reached, and whom to trust there."""
        addresses = await self._guard.resolve(host, port)
        self._tls = self._tls or await asyncio.to_thread(_load_trust, self._trust_file)
        return addresses, self._tls

    async def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        content: bytes | None = None,
        json: Any = None,
        timeout_seconds: float = 30,
        max_bytes: int = MAX_BYTES,
        follow_redirects: bool = True,
    ) -> Response:
        """Any status is a response. Raises `Refused` or `ToolError`, whose text holds no header or path.

        `timeout_seconds` covers everything, redirects included. `max_bytes` counts the unpacked body.
        """
        self.check_url(url)
        try:
            target = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
            sent = httpx.Headers({"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "populace"})
            sent.update(headers)
            request = httpx.Request(method, target, headers=sent, content=content, json=json)
        except (httpx.InvalidURL, UnicodeError):
            raise ToolError("The URL or a header holds a character that HTTP does not allow.") from None
        try:
            async with asyncio.timeout(timeout_seconds):
                for _ in range(MAX_REDIRECTS + 1):
                    answer = await self._exchange(request, max_bytes, follow_redirects)
                    if isinstance(answer, Response):
                        return answer
                    request = answer
        except TimeoutError:
            raise ToolError(f"{request.url.host} took more than {timeout_seconds:g} seconds.") from None
        except httpx.LocalProtocolError:  # its message quotes the header
            raise ToolError("A header holds a character that HTTP does not allow.") from None
        except (httpx.TransportError, OSError) as error:
            cause = str(error)[:200] or "the connection was lost"
            raise ToolError(f"The request to {request.url.host} failed: {cause}") from None
        raise ToolError(f"{target.host} redirected more than {MAX_REDIRECTS} times.")

    async def _exchange(
        self, request: httpx.Request, max_bytes: int, follow_redirects: bool
    ) -> Response | httpx.Request:
        """The response, or the request that it redirects to."""
        port = request.url.port or (443 if request.url.scheme == "https" else 80)
        addresses, tls = await self.route(request.url.raw_host.decode(), port)
        async with (
            httpx.AsyncHTTPTransport(verify=tls) as transport,
            aclosing(await _send(transport, request, addresses)) as response,
        ):
            if follow_redirects and response.has_redirect_location:
                return self._redirected(request, response)
            body = b"" if request.method == "HEAD" else await _read_body(response, max_bytes)
            return Response(
                str(request.url), response.status_code, response.headers, _charset(response), body
            )

    def _redirected(self, request: httpx.Request, response: httpx.Response) -> httpx.Request:
        try:
            url = request.url.join(response.headers["location"])
            self.check_url(str(url))
            moved = httpx.Request(request.method, url)
        except (httpx.InvalidURL, ValueError):
            raise ToolError(f"{request.url.host} redirected to a malformed URL.") from None
        except Refused as error:
            raise Refused(f"A redirect from {request.url.host} was refused. {error}", error.gate) from None

        method, content = request.method, request.content
        if response.status_code == 303 or (response.status_code in (301, 302) and method == "POST"):
            method, content = "HEAD" if method == "HEAD" else "GET", b""
        same_origin = (url.scheme, url.netloc) == (request.url.scheme, request.url.netloc)
        if content and not same_origin:
            raise Refused(
                f"{request.url.host} redirected to {moved.url.host}, which gets no body.", "network"
            )
        headers = [
            (name, value)
            for name, value in request.headers.items()
            if name in _HARMLESS_HEADERS or (same_origin and (content or not name.startswith("content-")))
        ]
        return httpx.Request(method, url, headers=headers, content=content)


def client_for(
    ctx: Context, schemes: Sequence[str] = ("https",), also_allow: Sequence[str] = ()
) -> WebClient:
    """A client under this Entity's `network.allow`. Only hosts that an Operator set belong in `also_allow`."""
    return WebClient(Guard([*ctx.entity.network.allow, *also_allow]), ctx.site.environ, schemes)


def client_of_service(ctx: Context, url: str) -> WebClient:
    """For a URL that an Operator set, which may be private without its host being opened to other tools."""
    return client_for(ctx, ("https", "http", "wss", "ws"), also_allow=[urlsplit(url).hostname or ""])


def read_json(text: str | bytes) -> Any:
    try:
        return from_json(text, allow_inf_nan=False, cache_strings=False)
    except (ValueError, TypeError):
        return None


def _load_trust(file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file) if file else httpx.create_ssl_context(trust_env=False)
    except OSError:
        raise ToolError("SSL_CERT_FILE does not name a readable file of PEM certificates.") from None


async def _send(
    transport: httpx.AsyncHTTPTransport, request: httpx.Request, addresses: Sequence[str]
) -> httpx.Response:
    async def to(address: str, connect_seconds: float | None) -> httpx.Response:
        name = request.url.raw_host.decode().removesuffix(".")
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={"sni_hostname": name, "timeout": {"connect": connect_seconds}},
        )
        return await transport.handle_async_request(pinned)

    # The first address is the best; the last is the likeliest to be of the other IP version.
    *others, last = dict.fromkeys([addresses[0], *reversed(addresses)])
    for address in others:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):  # nothing was sent yet
            return await to(address, NEXT_ADDRESS_SECONDS)
    return await to(last, None)


async def _read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """httpx would unpack each chunk whole, however large it becomes, so the body is read raw."""
    too_large = ToolError(f"The response is larger than the limit of {max_bytes:,} bytes.")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > max_bytes:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > max_bytes:
            raise too_large

    encoding = response.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity") or not body:
        return bytes(body)
    try:
        unpacked = await asyncio.to_thread(gzip.GzipFile(fileobj=BytesIO(body)).read, max_bytes + 1)
    except (OSError, EOFError, zlib.error):
        raise ToolError(f"The response is encoded as {encoding[:40]!r}, and is not valid gzip.") from None
    if len(unpacked) > max_bytes:
        raise too_large
    return unpacked


def _charset(response: httpx.Response) -> str | None:
    """The declared charset, if it is one. Python also has codecs that are not, and punycode's is quadratic."""
    with suppress(LookupError, ValueError):
        name = codecs.lookup(response.charset_encoding or "").name
        b"a".decode(name, "replace")
        return None if name == "punycode" else name
    return None
