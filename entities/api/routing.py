"""Routes are declared once, and both the server and the OpenAPI document are made from that."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args, get_origin, get_type_hints

from aiohttp import web
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from entities.api.access import Access
from entities.api.feeds import Feeds
from entities.api.supervisor_watch import SupervisorWatch
from entities.api.tail import Tail
from entities.base.errors import NotFound, NotOperator
from entities.base.json_size import MAX_VALUES
from entities.base.origin import Role
from entities.config.declaration import ID_PATTERN
from entities.services.site import Services
from entities.store.tokens import Token

MAX_BODY_BYTES = 8 * 1024 * 1024
JSON, BYTES, LINES, EVENTS = (
    "application/json",
    "application/octet-stream",
    "application/x-ndjson",
    "text/event-stream",
)
SOCKET = "websocket"

T = TypeVar("T")
NAME_PATTERN = r"^ *[^\x00-\x20\x7f][^\x00-\x1f\x7f]*$"
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=NAME_PATTERN)]
Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for the turn to end.")]
Seq = Annotated[int, Field(ge=0, lt=2**62)]
Audience = Role | Literal["anyone"]
ADMITTED: Mapping[Audience, tuple[Role, ...]] = {
    "guest": ("guest", "player", "member", "operator"),
    "player": ("player", "operator"),
    "member": ("member", "operator"),
    "operator": ("operator",),
}
"""A Player changes personas and grants, and a member uses tools. Neither has the other's rights."""


def as_pattern(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_*?-]{1,64}", text):
        raise ValueError(
            "give an Entity's id, in lower case, in which * stands for any text and ? for one character"
        )
    return text


Pattern = Annotated[str, AfterValidator(as_pattern)]


class Shape(BaseModel):
    """A request's body or query. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True, slots=True)
class Call:
    """One request, from a caller whose role the route admits."""

    request: web.Request
    site: Services
    access: Access
    feeds: Feeds
    tail: Tail
    supervisor: SupervisorWatch
    token: Token
    """On a route for `anyone`, a guest's that reaches nothing."""

    @property
    def entity(self) -> str:
        """The `{id}` in the path, if the token reaches it."""
        return self.reach(self.request.match_info["id"])

    def has_hung_up(self) -> bool:
        return self.request.transport is None

    def reach(self, entity: str) -> str:
        if not self.token.reaches(entity):
            raise NotOperator("This token does not reach that Entity.")
        if not re.fullmatch(ID_PATTERN, entity):
            lower = re.fullmatch(ID_PATTERN, entity.lower())
            hint = f"Ids are in lower case: try {lower[0]!r}." if lower else f"An id matches {ID_PATTERN}."
            raise NotFound(f"There is no Entity {entity[:80]!r}. {hint}")
        return entity


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    """A value with a status or headers other than the route's usual ones."""

    value: T
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Handler = Callable[..., Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    audience: Audience
    handler: Handler
    status: int
    other_statuses: tuple[int, ...]
    """Of success too."""
    query: type[BaseModel] | None
    body: Any
    reply: Any
    max_body_bytes: int
    max_values: int
    media: str
    """What it answers with."""
    takes_bytes: bool
    """The handler reads the body itself."""


def route(
    method: str,
    path: str,
    audience: Audience = "operator",
    *,
    status: int = 200,
    other_statuses: tuple[int, ...] = (),
    body: Any = None,
    reply: Any = None,
    max_body_bytes: int = MAX_BODY_BYTES,
    max_values: int = MAX_VALUES,
    media: str | None = None,
    takes_bytes: bool = False,
) -> Callable[[Handler], Route]:
    """Make a route of `async def handler(call, query: Q, body: B) -> R`, in which `query` and `body` are optional.

    `audience` is the lowest role admitted. A handler returns anything that pydantic can write as JSON, an
    `Answer`, or an aiohttp response; for the last, `reply` gives the type to publish. So does `body`, for a
    handler that `takes_bytes`.
    """

    def build(handler: Handler) -> Route:
        hints = get_type_hints(handler)
        returned = hints.get("return")
        if get_origin(returned) is Answer:
            (returned,) = get_args(returned)
        if isinstance(returned, type) and issubclass(returned, web.StreamResponse):
            returned = None
        return Route(
            method,
            path,
            audience,
            handler,
            status,
            other_statuses,
            hints.get("query"),
            body or hints.get("body"),
            reply or returned,
            max_body_bytes,
            max_values,
            media or (JSON if reply or returned else BYTES),
            takes_bytes,
        )

    return build
