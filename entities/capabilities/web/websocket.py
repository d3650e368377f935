"""One question and its answer over a WebSocket, under the same guard as HTTP."""

import asyncio
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from entities.capabilities.web.client import WebClient, read_json
from entities.interface import ToolError


class _Vetted(AbstractResolver):
    """Answers with what the guard admitted, so that there is no second look-up."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


async def ask(
    client: WebClient,
    url: str,
    headers: Mapping[str, str],
    question: str,
    is_answer: Callable[[Any], bool],
    *,
    timeout_seconds: float,
    max_bytes: int,
) -> Any:
    """The first JSON message that `is_answer`. `max_bytes` counts those before it too."""
    client.check_url(url)
    target = URL(url)
    host = target.raw_host or ""

    async def refuse(*_: object) -> None:
        raise ToolError(f"{host} answered with a redirect, which is not followed.")

    redirects = aiohttp.TraceConfig()  # `ws_connect` has no switch for them, and would take the headers along
    redirects.on_request_redirect.append(refuse)
    try:
        async with asyncio.timeout(timeout_seconds):
            addresses, tls = await client.route(host, target.port or 0)
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=_Vetted(addresses), ssl=tls),
                headers={"User-Agent": "populace"},
                trace_configs=[redirects],
            ) as session:
                line = await session.ws_connect(target, headers=headers, max_msg_size=max_bytes)
                await line.send_str(question)
                answer = await _listen(line, is_answer, max_bytes)
                # A server that is slow to say goodbye must not cost the answer, so its close is not awaited.
                await line.send_frame((1000).to_bytes(2), aiohttp.WSMsgType.CLOSE)
                return answer
    except TimeoutError:
        raise ToolError(f"{host} took more than {timeout_seconds:g} seconds.") from None
    except aiohttp.ClientResponseError as error:  # its text quotes the URL
        raise ToolError(f"{host} did not open a WebSocket. It answered {error.status}.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ToolError(f"The connection to {host} failed: {str(error)[:200]}") from None


async def _listen(
    line: aiohttp.ClientWebSocketResponse, is_answer: Callable[[Any], bool], max_bytes: int
) -> Any:
    left = max_bytes
    async for message in line:
        if message.type is aiohttp.WSMsgType.ERROR:
            if getattr(message.data, "code", None) != aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                break
        elif (left := left - len(message.data)) >= 0:
            if is_answer(value := read_json(message.data)):
                return value
            continue
        raise ToolError(f"The server sent more than the limit of {max_bytes:,} bytes.")
    raise ToolError(f"The WebSocket closed with code {line.close_code} before an answer came.")
