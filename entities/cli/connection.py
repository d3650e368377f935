"""The way to a bridge. Each method is written once, as a coroutine, and serves both `Client` and `AsyncClient`.

`Client`'s transport blocks and so never suspends. One step runs such a coroutine to its end, with no event loop.
"""

import json as jsonlib
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Mapping
from contextlib import asynccontextmanager
from functools import wraps
from typing import IO, TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload
from urllib.parse import quote

from entities.base.errors import UserError
from entities.base.home import Home

if TYPE_CHECKING:
    import httpx

P = ParamSpec("P")
T = TypeVar("T")

OUTAGE_SECONDS = 60.0
"""How long work that is under way waits for the bridge to come back."""


class PopulaceError(UserError):
    """The bridge refused a request. `status` is 0 if it could not be reached."""

    def __init__(self, message: str, status: int = 0, code: str = "UNREACHABLE") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Connection:
    """With no arguments it finds the fleet as the command does: by POPULACE_URL and POPULACE_TOKEN, else the home."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        import httpx

        home = Home.of(os.environ)
        url = url or os.environ.get("POPULACE_URL") or home.read("url")
        if not url:
            raise PopulaceError(
                f"No fleet was started from {home.root}. Run `populace up`, or set POPULACE_URL."
            )
        if not url.startswith(("http://", "https://")):
            raise PopulaceError(f"The fleet's address must start with http:// or https://, unlike {url!r}.")
        token = (token or os.environ.get("POPULACE_TOKEN") or home.read("token") or "").strip()
        self.url = url.rstrip("/")
        self._http: Any = (httpx.Client if isinstance(self, Blocking) else httpx.AsyncClient)(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {token}".strip().encode()},
            timeout=httpx.Timeout(None, connect=10),
            limits=httpx.Limits(max_connections=None),  # each that waits for a turn holds one
            trust_env=httpx.URL(url).host
            not in ("127.0.0.1", "localhost", "::1"),  # no proxy for this machine
        )

    async def _json(self, method: str, path: str, **sent: Any) -> Any:
        return jsonlib.loads(await self._bytes(method, path, **sent))

    async def _bytes(self, method: str, path: str, **sent: Any) -> bytes:
        async with self._open(method, path, **sent) as chunks:
            return b"".join([chunk async for chunk in chunks])

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        content: IO[bytes] | bytes | None = None,
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        import httpx

        blocks = isinstance(self, Blocking)
        body = content if blocks or content is None or isinstance(content, bytes) else _pieces(content)
        try:
            built = self._http.build_request(
                method, path, json=json, params=given(params or {}) or None, content=body
            )
        except ValueError as error:
            raise PopulaceError(f"This can't be sent: {error}.", 400, "BAD_REQUEST") from None
        try:
            sending = self._http.send(built, stream=True)
            response: httpx.Response = sending if blocks else await sending
            try:
                chunks = _chunks(response) if blocks else response.aiter_bytes()
                if not response.is_success:
                    raise _refusal(response.status_code, b"".join([chunk async for chunk in chunks]))
                yield chunks
            finally:
                response.close() if blocks else await response.aclose()
        except httpx.TransportError as error:
            code = (
                "NOT_RUNNING"
                if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                else "UNREACHABLE"
            )
            advice = "Is `populace up` running, or the fleet deployed?"
            raise PopulaceError(f"No fleet answers at {self.url} ({error}). {advice}", 0, code) from None

    async def _wait_out(self, error: PopulaceError, since: float | None) -> float:
        """Pause if the bridge may come back, and return since when it is gone. Otherwise raise."""
        since = since or time.monotonic()
        if error.status not in (0, 503) or time.monotonic() - since > OUTAGE_SECONDS:
            raise error
        if isinstance(self, Blocking):
            time.sleep(0.25)
        else:
            import asyncio

            await asyncio.sleep(0.25)
        return since

    async def _patiently(self, method: str, path: str, *, is_under_way: bool, **sent: Any) -> Any:
        """For a request that is safe to repeat. A fleet that is not running is waited for only if work is under way."""
        since = None
        while True:
            try:
                return await self._json(method, path, **sent)
            except PopulaceError as error:
                if error.code == "NOT_RUNNING" and not (is_under_way or since):
                    raise
                since = await self._wait_out(error, since)


class Blocking(Connection):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()


class Awaiting(Connection):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()


class request(Generic[P, T]):
    """A method with one result, which is awaited on an `AsyncClient`."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._method = method

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Connection | None, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        bound = self._method.__get__(client, owner)
        return wraps(bound)(lambda *a, **k: finish(bound(*a, **k))) if isinstance(client, Blocking) else bound


class requests(Generic[P, T]):
    """A method with many results, which an `AsyncClient` gives to `async for`."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T]]) -> None:
        self.method = method

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Generator[T]]: ...
    @overload
    def __get__(self, client: Connection | None, owner: type) -> Callable[P, AsyncGenerator[T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        bound = self.method.__get__(client, owner)
        return (
            wraps(bound)(lambda *a, **k: each_of(bound(*a, **k))) if isinstance(client, Blocking) else bound
        )


def path_of(template: str, *parts: str) -> str:
    return template.format(*(quote(str(part), safe="").replace(".", "%2E") for part in parts))


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


async def lines_of(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """httpx's own `iter_lines` also splits at U+2028 and the like, which JSON leaves unescaped."""
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in filter(None, whole):
            yield line


def each_of(results: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            yield finish(anext(results))
    except StopAsyncIteration:
        pass
    finally:
        finish(results.aclose())


def finish(work: Any) -> Any:
    try:
        work.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("A Client can't await. Use an AsyncClient.")


async def _chunks(response: "httpx.Response") -> AsyncIterator[bytes]:
    for chunk in response.iter_bytes():
        yield chunk


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    while piece := file.read(2**16):
        yield piece


def _refusal(status: int, body: bytes) -> PopulaceError:
    try:
        problem = jsonlib.loads(body)["error"]
        return PopulaceError(problem["message"], status, problem["code"])
    except (ValueError, KeyError, TypeError):
        return PopulaceError(f"The bridge answered {status}.", status, "HTTP")
