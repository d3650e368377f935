"""One pool of kept-alive connections, and the proxy that leads to each server."""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from entities.base.messages import ModelError

KEEP_ALIVE_SECONDS = 60
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1", "0.0.0.0")


class Connections:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            # Not `trust_env`: it looks for proxies and .netrc in a thread, at every request.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                headers={"User-Agent": "populace"},
            )
        return self._session

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()


def parse_url(text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    # The value is left out, since it may hold a secret.
    raise ModelError("inference.base_url must be an http or https URL, such as http://127.0.0.1:8000/v1.")


def route(base: URL, path: str) -> URL:
    return base.with_path(f"{base.path.rstrip('/')}/{path}").with_query(base.query)


def proxy_for(url: URL, environ: Mapping[str, str]) -> str | None:
    """By `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`, in either case. Never for loopback."""

    def variable(prefix: str) -> str:
        return environ.get(f"{prefix}_proxy", environ.get(f"{prefix.upper()}_PROXY", "")).strip()

    proxy = variable(url.scheme) or variable("all")
    exempt = [*_LOOPBACK, *variable("no").split(",")]
    if not proxy or any(_covers(entry.strip(), url) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(url: URL) -> bool:
    return any(_covers(entry, url) for entry in _LOOPBACK)


def _covers(entry: str, url: URL) -> bool:
    try:
        return ip_address(url.host or "") in ip_network(entry, strict=False)
    except ValueError:
        return bool(proxy_bypass_environment(f"{url.host}:{url.port}", {"no": entry}))
