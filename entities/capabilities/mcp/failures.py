"""Puts the SDK's errors into words.

The first line is always our own, and only that goes into a prompt. What the server said follows it.
"""

import json
import ssl
from collections.abc import Iterator

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from entities.capabilities.mcp.http import RefusedByUs
from entities.interface import ToolError, UserError

MAX_DETAIL_CHARS = 4000


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and all behind it, out of however many groups it is wrapped in."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from causes(member)
    elif error is not None:
        yield error
        yield from causes(error.__cause__)


def explain(error: BaseException | None, status: int | None = None) -> str:
    """`status` is that of the last HTTP answer, if it was a failure. The SDK's errors leave it out."""
    chain = list(causes(error))
    for cause in chain:
        if isinstance(cause, UserError | ToolError | RefusedByUs):
            return str(cause)
    for cause in chain:
        match cause:
            case AuthorizationRequiredError(reason="insufficient_scope"):
                return "It needs a new sign-in, with more rights."
            case AuthorizationRequiredError():
                return "It answered 401: it needs a sign-in or an Authorization header."
            case PreRegistrationRequiredError():
                return (
                    "It registers no clients by itself. Register one, and pass its client_id and client_secret.\n"
                    f"Issuer: {cause.issuer}\nRedirect URI: {cause.redirect_uri}"
                )
            case OAuthError():
                return f"OAuth failed.\n{cause}"
            case httpx2.TimeoutException():
                return "Connecting to it timed out."
            case httpx2.ConnectError():
                return f"It could not be connected to.\n{_root(cause)}"
            case ValidationError():
                places = [".".join(map(str, problem["loc"])) for problem in cause.errors()[:3]]
                return f"Its answer is not valid MCP.\nSee {', '.join(places)}."
    if status is not None:
        hint = " Check its Authorization header." if status in (401, 403) else ""
        return f"It answered HTTP {status}.{hint}\n{chain[0] if chain and isinstance(chain[0], MCPError) else ''}"
    if not chain or isinstance(chain[0], ConnectionClosedError | httpx2.TransportError):
        return "The connection was closed."
    if isinstance(chain[0], MCPError):
        data = chain[0].error.data
        more = "" if data is None else f"\n{json.dumps(data, ensure_ascii=False, default=str)}"
        return f"It answered with an error.\n{chain[0]}{more}"
    return f"It did not speak MCP.\n{type(chain[0]).__name__}: {chain[0]}"


def _root(error: BaseException) -> str:
    """The system's own words, such as "Connection refused", which are some layers down."""
    root = error
    while not isinstance(root, ssl.SSLError) and (deeper := root.__cause__ or root.__context__):
        root = next(causes(deeper))
    return "Connection refused" if isinstance(root, ConnectionRefusedError) else str(root) or str(error)
