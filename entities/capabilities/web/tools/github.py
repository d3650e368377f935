"""GitHub's GraphQL API. A mutation, which is found by parsing the query, always needs approval."""

from dataclasses import dataclass, replace
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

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
    require_extra,
    tool,
)
from entities.tools.approval import reason_to_lend

if TYPE_CHECKING:
    from entities.capabilities.web.client import Response

MAX_QUERY_CHARS = 100_000
MAX_QUERY_TOKENS = 3000
MAX_BYTES = 2 * 2**20
MIN_WAIT_SECONDS, MAX_WAIT_SECONDS = 60, 3600

_MAY_HAVE_RUN = " The mutation may have taken effect. Check with a query before you repeat it."
_HINTS = {
    401: "The token is wrong, expired or revoked, and an Operator must replace it.",
    502: "GitHub ends a request after 10 seconds. Ask for less.",
    504: "GitHub ends a request after 10 seconds. Ask for less.",
}


class GithubSettings(Switch):
    path = "capabilities.github"

    token_env: str = Field("GITHUB_TOKEN", description="The name of the variable that holds the token.")
    url: str = Field(
        "https://api.github.com/graphql", description="Enterprise Server: https://HOST/api/graphql"
    )
    timeout: float = Field(30, gt=0, description="Seconds allowed for one request.")
    for_everyone: bool = Field(
        False, description="Anyone may have it read what the token can, with no approval."
    )


class Request(Arguments):
    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS, description="One query or one mutation.")
    variables: dict[str, Any] | None = None
    label: str | None = Field(None, max_length=200, description="What it is for, in a few words.")
    query_type: Literal["query", "mutation"] | None = Field(None, description="Optional: the query decides.")


@dataclass(frozen=True, slots=True)
class Operation:
    mutates: bool
    text: str
    """Printed from the parsed tree, so that GitHub's parser can't find in it what ours passed over."""


class _Pause:
    """GitHub may ban a client that goes on asking while it is rate limited."""

    busy = False
    until = 0.0

    async def close(self) -> None:
        pass


def operation_in(query: str) -> Operation:
    import graphql

    try:
        document = graphql.parse(query, no_location=True, max_tokens=MAX_QUERY_TOKENS)
    except graphql.GraphQLError as error:
        place = "".join(f" (line {at.line}, column {at.column})" for at in error.locations or ())
        raise ToolError(f"The query was not sent. {error.message[:300]}{place}") from None
    except RecursionError:
        raise ToolError("The query was not sent. It is nested too deeply.") from None
    match [each for each in document.definitions if not isinstance(each, graphql.FragmentDefinitionNode)]:
        case [graphql.OperationDefinitionNode(operation=kind)] if kind.value != "subscription":
            return Operation(kind.value == "mutation", graphql.print_ast(document))
    raise ToolError("The query was not sent. It must hold one query or one mutation, besides fragments.")


def _ready(entity: Declaration, secrets: Secrets) -> tuple[str, str]:
    """The URL and the token."""
    require_extra("github")
    settings = entity.section(GithubSettings)
    return service_url(secrets, settings.url, "capabilities.github.url"), credential(
        secrets, settings.token_env
    )


def _gate(ctx: Context, call: Request) -> str | None:
    ctx.redactor.add(_ready(ctx.entity, ctx.site.secrets)[1])
    mutates = operation_in(call.query).mutates
    if (wait := ctx.resources.get(_Pause, _Pause).until - ctx.site.clock()) > 0:
        raise ToolError(f"Not sent: GitHub's rate limit holds for another {ceil(wait)} seconds.")
    if mutates:
        return "it is a mutation, which changes something on GitHub"
    return reason_to_lend(ctx, for_everyone=ctx.entity.section(GithubSettings).for_everyone)


@tool(Request, untrusted=True, gate=_gate)
async def use_github(ctx: Context, call: Request) -> Result:
    """Run a query or a mutation on GitHub's GraphQL API. Give each connection `first` or `last`, from 1 to
    100, and pass values as variables. A mutation waits for an Operator's approval."""
    from entities.capabilities.web.client import client_of_service

    url, token = _ready(ctx.entity, ctx.site.secrets)
    operation = operation_in(call.query)
    warning = _MAY_HAVE_RUN * operation.mutates
    try:
        response = await client_of_service(ctx, url).request(
            "POST",
            url,
            headers={"Authorization": f"Bearer {token}", "Accept": "application/json"},
            json={"query": operation.text, "variables": call.variables or {}},
            timeout_seconds=ctx.entity.section(GithubSettings).timeout,
            max_bytes=MAX_BYTES,
            follow_redirects=False,
        )
    except ToolError as error:
        raise ToolError(f"{error}{warning}") from None

    body = body if isinstance(body := response.json(), dict) else {}
    errors = [
        {key: value for key, value in error.items() if key != "locations"}  # they count the printed lines
        for error in body.get("errors") or ()
        if isinstance(error, dict)
    ]
    message = " ".join(str(each.get("message", "")) for each in [body, *errors]).strip()
    data, now = body.get("data"), ctx.site.clock()
    if wait := _wait_seconds(response, "" if data else message, now):
        ctx.resources.get(_Pause, _Pause).until = now + wait
        if not data:
            raise ToolError(f"GitHub's rate limit is reached. Try again in {ceil(wait)} seconds.")
    if not response.ok or not (data or errors):
        hint = _HINTS.get(response.status, "" if message else "That is not a GraphQL answer.")
        said = " ".join(filter(None, [ctx.redactor(message)[:500], hint]))
        raise ToolError(f"GitHub answered {response.status}. {said}{warning * (response.status >= 500)}")
    content = {"errors": errors, "data": data, "points_left": _number(response, "x-ratelimit-remaining")}
    return Result(
        {key: value for key, value in content.items() if value not in (None, [])}, is_error=bool(errors)
    )


def _wait_seconds(response: "Response", complaint: str, now: float) -> float:
    """By GitHub's rules. Either of its limits can come with status 200."""
    if (wait := _number(response, "retry-after")) is not None:
        return min(wait, MAX_WAIT_SECONDS)
    reset = _number(response, "x-ratelimit-reset")
    if _number(response, "x-ratelimit-remaining") == 0 and reset and reset > now:
        return min(reset - now, MAX_WAIT_SECONDS)
    return MIN_WAIT_SECONDS if response.status == 429 or "rate limit" in complaint.lower() else 0


def _number(response: "Response", header: str) -> int | None:
    text = response.headers.get(header, "")[:20]
    return int(text) if text.isdecimal() else None


FAMILY = Family(
    "Query GitHub, and change it with approval.",
    [replace(use_github, harmless=lambda call: not operation_in(call.query).mutates)],
    switch=GithubSettings,
    extra="github",
    lacks=lacks_unless(_ready),
    keywords=("github", "repo", "issue", "commit", "pull request", "graphql", "gist"),
)
