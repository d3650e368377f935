"""JSON-RPC over HTTP or a WebSocket. A credential is named in config, and goes only to its endpoint."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, StringConstraints, field_validator, model_validator

from entities.capabilities.web.needs import credential, lacks_unless, service_url
from entities.interface import (
    Arguments,
    Block,
    ConfigError,
    Context,
    Declaration,
    Family,
    Offer,
    Refused,
    Result,
    Secrets,
    Switch,
    Tool,
    ToolError,
    ToolSpec,
    tool,
)
from entities.models.wire import legal_name
from entities.tools.approval import reason_to_lend

if TYPE_CHECKING:
    from entities.capabilities.web.client import WebClient

MAX_HEADERS = 20
CHECK_SECONDS = 0.05

_SCHEMES = ("https", "http", "wss", "ws")
_HEADER_NAME = r"^[A-Za-z0-9_-]{1,100}$"
_HEADER_VALUE = re.compile(r"[ -~]{0,4000}")
_OF_THE_TRANSPORT = re.compile(
    r"host|connection|upgrade|te|expect|(content|transfer|sec|proxy|populace)-.*", re.I
)
_LIKE_A_CREDENTIAL = re.compile(r"auth|cookie|token|secret|password|api[-_]?key", re.I)
_USE_CONFIG = "a credential can't be an argument. An Operator sets it under capabilities.jsonrpc.endpoints"

HeaderName = Annotated[str, StringConstraints(pattern=_HEADER_NAME)]


class Method(Block):
    description: str = Field("", description="Tells the model what it does.")
    params: dict[str, Any] = Field({}, description="A JSON Schema of its named parameters.")

    @field_validator("params")
    @classmethod
    def _is_a_schema(cls, params: dict[str, Any]) -> dict[str, Any]:
        from entities.base.json_schemas import check_schema

        check_schema(params)
        if params.get("type", "object") != "object":
            raise ValueError("its `type` must be object, since parameters are passed by name")
        return params


class Endpoint(Block):
    url: str = Field(description="http, https, ws or wss. It may be private, and may hold a ${KEY}.")
    description: str = Field("", description="Tells the model what it is for.")
    token_env: str | None = Field(None, description="The name of the variable that holds its credential.")
    auth_type: Literal["bearer", "basic", "api_key"] = Field(
        "bearer", description="`basic` takes user:password."
    )
    auth_header: HeaderName | None = Field(
        None, description="Default: Authorization, or X-API-Key for `api_key`."
    )
    headers: dict[HeaderName, str] = {}
    methods: dict[str, Method] = Field(
        {}, description="Each becomes a tool, and no other method can be called."
    )
    for_everyone: bool = Field(
        False, description="Anyone may have it called with its credential, with no approval."
    )


class JsonrpcSettings(Switch):
    path = "capabilities.jsonrpc"

    endpoints: dict[str, Endpoint] = Field({}, description="By the name that the model calls them.")
    max_bytes: int = Field(2 * 2**20, ge=1, le=16 * 2**20, description="Of one answer.")


class Call(Arguments):
    endpoint: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="The name of one of your endpoints, or a public http(s) or ws(s) URL."
    )
    method: str = Field(min_length=1, max_length=200)
    params: list[Any] | dict[str, Any] | None = None
    id: StrictInt | str | None = None
    timeout: float = Field(30, gt=0, le=120, description="Seconds.")
    jsonrpc_version: Literal["2.0", "1.0"] = "2.0"
    headers: dict[HeaderName, str] | None = Field(None, max_length=MAX_HEADERS, description="No credentials.")

    @model_validator(mode="before")
    @classmethod
    def _no_credentials(cls, raw: Any) -> Any:
        if any(key.startswith("auth_") for key in raw):
            raise ValueError(_USE_CONFIG)
        return raw

    @field_validator("headers")
    @classmethod
    def _plain(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        for name, value in (headers or {}).items():
            if _LIKE_A_CREDENTIAL.search(name):
                raise ValueError(_USE_CONFIG)
            if _OF_THE_TRANSPORT.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
                raise ValueError(f"{name} can't be set, or its value is not one line of ASCII")
        return headers

    @model_validator(mode="after")
    def _sendable(self) -> Self:
        if self.jsonrpc_version == "1.0" and isinstance(self.params, dict):
            raise ValueError("in JSON-RPC 1.0, params is a list")
        self.message()  # refuses NaN
        return self

    @property
    def sent_id(self) -> int | str:
        return 1 if self.id is None else self.id

    def message(self) -> str:
        body: dict[str, Any] = {"method": self.method, "id": self.sent_id}
        if self.jsonrpc_version == "2.0":
            body["jsonrpc"] = "2.0"
        if self.params is not None or self.jsonrpc_version == "1.0":
            body["params"] = [] if self.params is None else self.params
        return json.dumps(body, allow_nan=False)

    def is_answered_by(self, message: Any) -> bool:
        """A server that could not read a request answers with an error and no id."""
        if not isinstance(message, dict) or not ("result" in message or message.get("error") is not None):
            return False
        id = message.get("id")
        return str(id) == str(self.sent_id) or (id is None and message.get("error") is not None)


@dataclass(frozen=True, slots=True)
class _Access:
    url: str
    headers: dict[str, str]
    hidden: Sequence[str] = ()


def _access(name: str, endpoint: Endpoint, secrets: Secrets) -> _Access:
    key = f"capabilities.jsonrpc.endpoints.{name}"
    url = service_url(secrets, endpoint.url, f"{key}.url", _SCHEMES)
    headers = {header.lower(): secrets.expand(value).strip() for header, value in endpoint.headers.items()}
    if not all(map(_HEADER_VALUE.fullmatch, headers.values())):
        raise ConfigError(f"Each value in `{key}.headers` must be one line of ASCII text.")
    if not endpoint.token_env:
        if endpoint.model_fields_set & {"auth_type", "auth_header"}:
            raise ConfigError(
                f"`{key}` needs `token_env`, the name of the variable that holds its credential."
            )
        return _Access(url, headers)
    token = credential(secrets, endpoint.token_env)
    header, value, hidden = "authorization", f"Bearer {token}", [token]
    if endpoint.auth_type == "api_key":
        header, value = "x-api-key", token
    elif endpoint.auth_type == "basic":
        if ":" not in token:
            raise ConfigError(
                f"{endpoint.token_env} must hold user:password, since `{key}.auth_type` is basic."
            )
        value = f"Basic {b64encode(token.encode()).decode()}"
        hidden.append(token.partition(":")[2])
    return _Access(url, headers | {(endpoint.auth_header or header).lower(): value}, hidden)


def _ready(entity: Declaration, secrets: Secrets) -> None:
    for name, endpoint in entity.section(JsonrpcSettings).endpoints.items():
        _access(name, endpoint, secrets)


def _reach(ctx: Context, call: Call) -> tuple["WebClient", _Access]:
    from entities.capabilities.web.client import client_for, client_of_service

    endpoints = ctx.entity.section(JsonrpcSettings).endpoints
    by_url = (name for name, endpoint in endpoints.items() if endpoint.url == call.endpoint)
    name = call.endpoint if call.endpoint in endpoints else next(by_url, None)
    if name is None:
        if "://" not in call.endpoint:
            raise ToolError(
                f"That is no URL, and no endpoint of yours. You have: {', '.join(endpoints) or 'none'}."
            )
        headers = {header.lower(): value.strip() for header, value in (call.headers or {}).items()}
        return client_for(ctx, _SCHEMES), _Access(call.endpoint, headers)
    if call.headers:  # a gateway may route by one, and so take the credential elsewhere
        raise Refused(f"The headers for {name} are set in config. Call it without any.")
    access = _access(name, endpoints[name], ctx.site.secrets)
    for secret in access.hidden:
        ctx.redactor.add(secret)
    who = {"populace-caller": json.dumps(ctx.caller, separators=(",", ":"))}
    return client_of_service(ctx, access.url), replace(access, headers=access.headers | who)


def _check_method(name: str, endpoint: Endpoint, call: Call) -> None:
    from entities.base.json_schemas import problems

    if call.method not in endpoint.methods:
        raise Refused(f"{name} has only these methods: {', '.join(endpoint.methods)}.")
    schema = {"type": "object", **endpoint.methods[call.method].params}
    if found := problems(schema, {} if call.params is None else call.params, CHECK_SECONDS):
        raise ToolError(f"Invalid arguments for {call.method}: {found}")


def _gate(ctx: Context, call: Call) -> str | None:
    client, access = _reach(ctx, call)
    client.check_url(access.url)
    for name, endpoint in ctx.entity.section(JsonrpcSettings).endpoints.items():
        if call.endpoint in (name, endpoint.url) and endpoint.methods:
            _check_method(name, endpoint, call)
        if call.endpoint in (name, endpoint.url) and (
            endpoint.token_env or endpoint.headers or "${" in endpoint.url
        ):
            return reason_to_lend(ctx, for_everyone=endpoint.for_everyone)
    return None


@tool(Call, untrusted=True, gate=_gate, subject=lambda call: call.method)
async def jsonrpc(ctx: Context, call: Call) -> Result:
    """Call one JSON-RPC method over HTTP or a WebSocket, and return its result or its error."""
    client, access = _reach(ctx, call)
    max_bytes = ctx.entity.section(JsonrpcSettings).max_bytes
    if access.url.lower().startswith("ws"):
        from entities.capabilities.web.websocket import ask

        answer = await ask(
            client,
            access.url,
            access.headers,
            call.message(),
            call.is_answered_by,
            timeout_seconds=call.timeout,
            max_bytes=max_bytes,
        )
    else:
        response = await client.request(
            "POST",
            access.url,
            headers={"content-type": "application/json", "accept": "application/json"} | access.headers,
            content=call.message().encode(),
            timeout_seconds=call.timeout,
            max_bytes=max_bytes,
            follow_redirects=False,
        )
        if 300 <= response.status < 400:
            raise ToolError(f"The server answered {response.status}, a redirect, which is not followed.")
        if not call.is_answered_by(answer := response.json()):  # some servers send their errors with a 500
            text = ctx.redactor(response.text if answer is None else json.dumps(answer, ensure_ascii=False))
            raise ToolError(
                f"The server answered {response.status}, with no answer to this call: {text[:500]}"
            )
    if answer.get("error") is not None:
        return Result({"error": answer["error"]}, is_error=True)
    return Result({"result": answer["result"]})


def _as_tool(endpoint: str, name: str, method: Method) -> Tool[Call]:
    spec = ToolSpec(legal_name(f"{endpoint}_{name}"), method.description or name, method.params)
    return replace(
        jsonrpc, spec=spec, parse=lambda params: Call(endpoint=endpoint, method=name, params=params)
    )


async def _offer(ctx: Context, _: Sequence[str]) -> Offer:
    """The model learns the names, and never the URLs, which may hold keys."""
    lines, tools = [], []
    for name, endpoint in ctx.entity.section(JsonrpcSettings).endpoints.items():
        tools += [_as_tool(name, *method) for method in endpoint.methods.items()]
        lines += [f"- {name}: {endpoint.description}".removesuffix(": ")] * (not endpoint.methods)
        with suppress(ConfigError):  # a call to it says what is wrong
            for secret in _access(name, endpoint, ctx.site.secrets).hidden:
                ctx.redactor.add(secret)
    return Offer(tools, prompt="\n".join(["Your endpoints for the jsonrpc tool:", *lines]) if lines else None)


FAMILY = Family(
    "Call JSON-RPC servers over HTTP or a WebSocket.",
    [jsonrpc],
    switch=JsonrpcSettings,
    offer=_offer,
    lacks=lacks_unless(_ready),
    keywords=("rpc", "websocket", "endpoint", "ethereum", "blockchain"),
)
