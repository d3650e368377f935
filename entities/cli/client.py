"""Talks to a running fleet through its bridge."""

import json
import math
import time
import uuid
from base64 import b64encode
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, fields, replace
from mimetypes import guess_type
from pathlib import Path
from typing import IO, Any, Generic, TypedDict, TypeVar, Unpack, cast, overload

from entities.base.errors import explain
from entities.cli import functions, shapes
from entities.cli.connection import (
    Awaiting,
    Blocking,
    each_of,
    finish,
    given,
    lines_of,
    path_of,
    request,
    requests,
)
from entities.cli.connection import PopulaceError as PopulaceError
from entities.cli.operations import Operations

T = TypeVar("T")
Tool = Callable[..., Any] | Mapping[str, Any]

POLL_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    id: str
    status: str
    reply: str = ""
    error: str | None = None
    usage: Mapping[str, int] | None = None
    truncated: bool = False
    data: T | None = None
    """The reply as the `output` that was asked for. None unless the status is `done`."""
    tool_calls: Sequence[shapes.CallerCall] = ()
    """Those that wait for `send_results`, because they are not calls of Python functions."""

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> "Reply[Any]":
        return cls(**{field.name: answer[field.name] for field in fields(cls) if field.name in answer})

    @property
    def ended(self) -> bool:
        return self.status in ("done", "failed", "cancelled")

    def __str__(self) -> str:
        return self.reply


class Sending(TypedDict, total=False):
    conversation: str
    person: str | None
    name: str | None
    timezone: str | None
    context: str | None
    images: Sequence[str | Path]
    files: Sequence[str | Path]
    id: str | None
    reply: bool
    tools: Sequence[Tool]
    tool_timeout: float


class _Methods(Operations):
    @requests
    async def entities(self) -> AsyncGenerator[shapes.EntityStatus]:
        params: dict[str, Any] = {"limit": 1000}
        while page := (await self._json("GET", "/api/entities", params=params))["entities"]:
            for entity in page:
                yield entity
            params["after"] = page[-1]["id"]

    @requests
    async def people(self) -> AsyncGenerator[shapes.Person]:
        params: dict[str, Any] = {}
        while page := (await self._json("GET", "/api/people", params=params))["people"]:
            for person in page:
                yield person
            params["after"] = page[-1]["id"]

    @request
    async def entity(self, entity: str) -> shapes.EntityStatus:
        return await self._json("GET", entity_path(entity))

    @request
    async def put(
        self, entity: str, declaration: Mapping[str, Any], *, restore: bool = False, purge: bool = False
    ) -> shapes.EntityStatus:
        """Under a deleted Entity's id, say whether to `restore` its data or to `purge` it."""
        return await self._json(
            "PUT", entity_path(entity), params={"restore": restore, "purge": purge}, json=declaration
        )

    @request
    async def delete(self, entity: str, *, purge: bool = False) -> None:
        await self._json("DELETE", entity_path(entity), params={"purge": purge})

    @requests
    async def events(
        self, entity: str, *, after: int = 0, conversation: str | None = None, person: str | None = None
    ) -> AsyncGenerator[dict[str, Any]]:
        """Every stored event after `after`."""
        params = {"after": after, "conversation": conversation, "person": person, "limit": 1000}
        while page := (await self._json("GET", entity_path(entity, "events"), params=params))["events"]:
            for event in page:
                yield event
            params["after"] = page[-1]["seq"]

    @request
    async def wait(
        self, entity: str, id: str, *, person: str | None = None, seconds: float = POLL_SECONDS
    ) -> Reply[Any]:
        """How a message's turn ended, or how it stands after so many seconds."""
        path, params = entity_path(entity, "messages", id), {"person": person, "wait": seconds}
        return Reply.of(await self._patiently("GET", path, is_under_way=True, params=params))

    @requests
    async def follow(
        self, entity: str, id: str, *, person: str | None = None
    ) -> AsyncGenerator[dict[str, Any]]:
        """A turn's events, with `delta` and `reset` frames for live text, up to `turn_ended`."""
        path, after, since, drafted = entity_path(entity, "messages", id, "stream"), 0, None, False
        while True:
            try:
                async with self._open("GET", path, params={"after": after, "person": person}) as chunks:
                    async for line in lines_of(chunks):
                        frame, since = json.loads(line), None
                        after = frame.get("seq", after)
                        if frame["type"] in ("delta", "reset", "assistant"):
                            drafted = frame["type"] == "delta"
                        yield frame
                        if frame["type"] == "turn_ended":
                            return
                raise PopulaceError("The stream broke off.")
            except PopulaceError as error:
                since = await self._wait_out(error, since)
            if drafted:  # the new stream begins with the text so far
                drafted = False
                yield {"type": "reset", "turn": id}

    @request
    async def cancel(self, entity: str, id: str, *, person: str | None = None) -> Reply[Any]:
        return Reply.of(
            await self._json("POST", entity_path(entity, "messages", id, "cancel"), params={"person": person})
        )

    @request
    async def broadcast(
        self,
        text: str,
        entities: Sequence[str] = ("*",),
        *,
        reply: bool = False,
        conversation: str = "main",
        id: str | None = None,
    ) -> shapes.Told:
        """Tell every Entity that matches, for all its conversations. Its answer has the `cursor` to `listen` from."""
        body = {"text": text, "entities": _listed(entities), "reply": reply, "conversation": conversation}
        return await self._patiently(
            "POST", "/api/broadcast", is_under_way=False, json=body | {"id": id or uuid.uuid4().hex}
        )

    @requests
    async def listen(
        self,
        entities: Sequence[str] = ("*",),
        *,
        types: Sequence[str] = (),
        conversation: str | None = None,
        person: str | None = None,
        after: str | None = None,
    ) -> AsyncGenerator[shapes.Heard]:
        """Each event of the fleet after that cursor, or from the first read on, for ever. It outlasts a restart."""
        params = {"entities": ",".join(_listed(entities)), "types": ",".join(_listed(types)) or None}
        params |= {"conversation": conversation, "person": person}
        since = None
        while True:
            try:
                async with self._open("GET", "/api/stream", params=params | {"after": after}) as chunks:
                    async for line in lines_of(chunks):
                        if line.startswith(b"data: "):
                            frame, since = json.loads(line[6:]), None
                            after = frame["cursor"]
                            if frame["type"] == "event":
                                yield frame
                raise PopulaceError("The stream broke off.")
            except PopulaceError as error:
                since = await self._wait_out(error, since)

    @request
    async def download(self, path: str, file: IO[bytes]) -> None:
        """Write what a route answers into a file, as it comes."""
        async with self._open("GET", path) as chunks:
            async for chunk in chunks:
                file.write(chunk)

    async def _send(
        self, entity: str, text: str, output: Any, wait: float | None, options: Sending
    ) -> Reply[Any]:
        if unknown := options.keys() - Sending.__annotations__.keys():
            raise TypeError(f"There is no option {min(unknown)!r}.")
        deadline = time.monotonic() + (math.inf if wait is None else wait)
        tools, id, person = (
            options.get("tools", ()),
            options.get("id") or uuid.uuid4().hex,
            options.get("person"),
        )
        tools = [functions.plain(tool) if callable(tool) else tool for tool in tools]
        own = _by_name(tools)
        message = given(options) | {"text": text, "id": id}
        message["images"] = [
            _encoded(path) | {"media_type": guess_type(path)[0]} for path in options.get("images", ())
        ]
        message["files"] = [_encoded(path) | {"name": Path(path).name} for path in options.get("files", ())]
        message["tools"] = [functions.describe(tool) if callable(tool) else tool for tool in tools]
        adapter = None
        if output is not None and not isinstance(output, Mapping):
            from pydantic import TypeAdapter

            output = (adapter := TypeAdapter(output)).json_schema()
        if output is not None:
            message["response_format"] = {"type": "json_schema", "json_schema": {"schema": output}}

        def left() -> dict[str, Any]:
            return given({"person": person, "wait": min(max(deadline - time.monotonic(), 0), POLL_SECONDS)})

        path = entity_path(entity, "messages", id)
        answer = await self._patiently(
            "POST", entity_path(entity, "messages"), is_under_way=False, json=message | left()
        )
        while not (reply := Reply.of(answer)).ended and time.monotonic() < deadline:
            if results := await self._run(own, reply.tool_calls):
                answer = await self._hand_in(path, results, left())
            elif reply.tool_calls:
                break
            else:
                answer = await self._patiently("GET", path, is_under_way=True, params=left())
        return _typed(reply, adapter) if adapter and reply.status == "done" else reply

    async def _stream(self, entity: str, id: str, options: Sending) -> AsyncGenerator[dict[str, Any]]:
        own = _by_name(options.get("tools", ()))
        path, whose = entity_path(entity, "messages", id), given({"person": options.get("person")})
        async with aclosing(vars(_Methods)["follow"].method(self, entity, id, **whose)) as frames:
            async for frame in frames:
                yield frame
                if frame["type"] == "tools_requested" and own:
                    # An id that was sent before replays calls which may have their results already.
                    waiting = Reply.of(
                        await self._patiently("GET", path, is_under_way=True, params=whose)
                    ).tool_calls
                    if results := await self._run(own, waiting):
                        await self._hand_in(path, results, whose)

    async def _run(
        self, own: Mapping[str, Callable[..., Any]], calls: Sequence[shapes.CallerCall]
    ) -> list[Any]:
        can_await = isinstance(self, Awaiting)
        return [
            await functions.run(own[call["name"]], call, can_await=can_await)
            for call in calls
            if call["name"] in own
        ]

    async def _hand_in(self, path: str, results: list[Any], rest: dict[str, Any]) -> Any:
        try:
            return await self._patiently(
                "POST", f"{path}/results", is_under_way=True, json={"results": results} | rest
            )
        except PopulaceError as error:
            if error.status != 409:  # the turn went on without them
                raise
            return await self._patiently("GET", path, is_under_way=True, params=rest)

    @request
    async def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        content: IO[bytes] | None = None,
    ) -> Any:
        """Call any route, such as a capability's, and return its JSON. `content` is a file to send as the body."""
        return await self._json(method, path, json=json, params=params, content=content)


class Client(_Methods, Blocking):
    """With no arguments it finds the fleet as the command does: by POPULACE_URL and POPULACE_TOKEN, else the home."""

    @overload
    def send(
        self,
        entity: str,
        text: str,
        *,
        output: type[T],
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[T]: ...
    @overload
    def send(
        self,
        entity: str,
        text: str,
        *,
        output: Any = None,
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[Any]: ...
    def send(
        self,
        entity: str,
        text: str,
        *,
        output: Any = None,
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[Any]:
        """Send a message, run its `tools` as they are called, and wait for its turn to end or for `wait` seconds.

        `output` is a type that pydantic knows, or a JSON Schema. This outlasts a restart of the fleet.
        """
        return cast(Reply[Any], finish(self._send(entity, text, output, wait, options)))

    def stream(
        self, entity: str, text: str, *, output: Any = None, **options: Unpack[Sending]
    ) -> Generator[dict[str, Any]]:
        """Send a message as `send` does, and follow its turn."""
        return each_of(
            self._stream(entity, self.send(entity, text, output=output, wait=0, **options).id, options)
        )


class AsyncClient(_Methods, Awaiting):
    """`Client`, for asyncio. Its tools may be `async def`."""

    @overload
    async def send(
        self,
        entity: str,
        text: str,
        *,
        output: type[T],
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[T]: ...
    @overload
    async def send(
        self,
        entity: str,
        text: str,
        *,
        output: Any = None,
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[Any]: ...
    async def send(
        self,
        entity: str,
        text: str,
        *,
        output: Any = None,
        wait: float | None = None,
        **options: Unpack[Sending],
    ) -> Reply[Any]:
        """See `Client.send`."""
        return await self._send(entity, text, output, wait, options)

    async def stream(
        self, entity: str, text: str, *, output: Any = None, **options: Unpack[Sending]
    ) -> AsyncGenerator[dict[str, Any]]:
        """Send a message as `send` does, and follow its turn."""
        sent = await self._send(entity, text, output, 0, options)
        async with aclosing(self._stream(entity, sent.id, options)) as frames:
            async for frame in frames:
                yield frame


def entity_path(entity: str, *rest: str) -> str:
    return path_of("/api/entities" + "/{}" * (1 + len(rest)), entity, *rest)


def _by_name(tools: Sequence[Tool]) -> dict[str, Callable[..., Any]]:
    return {function.__name__: function for function in map(functions.plain, filter(callable, tools))}


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _encoded(path: str | Path) -> dict[str, Any]:
    return {"data": b64encode(Path(path).read_bytes()).decode()}


def _typed(reply: Reply[Any], adapter: Any) -> Reply[Any]:
    """A type may have validators that its schema can't express."""
    from pydantic import ValidationError

    try:
        return replace(reply, data=adapter.validate_json(reply.reply))
    except ValidationError as error:
        return replace(
            reply, status="failed", data=None, error=f"The reply does not fit `output`: {explain(error)}"
        )
