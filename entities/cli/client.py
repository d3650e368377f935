"""Talks to a running fleet through its bridge."""

import json
import os
import time
import uuid
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from mimetypes import guess_type
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import quote

from entities.base.errors import UserError
from entities.base.home import Home

POLL_SECONDS = 30.0
OUTAGE_SECONDS = 60.0
"""How long a message that is under way waits for the bridge to come back."""


class PopulaceError(UserError):
    """The bridge refused a request. `status` is 0 if it could not be reached."""

    def __init__(self, message: str, status: int = 0, code: str = "UNREACHABLE") -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass(frozen=True, slots=True)
class Reply:
    id: str
    status: str
    reply: str = ""
    error: str | None = None
    usage: Mapping[str, int] | None = None
    truncated: bool = False

    @property
    def ended(self) -> bool:
        return self.status in ("done", "failed", "cancelled")

    def __str__(self) -> str:
        return self.reply


class Client:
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
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {token}".strip().encode()},
            timeout=httpx.Timeout(None, connect=10),
            trust_env=httpx.URL(url).host
            not in ("127.0.0.1", "localhost", "::1"),  # no proxy for this machine
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        content: IO[bytes] | None = None,
    ) -> Any:
        """Call any route, and return its JSON. `content` is a file to send as the body."""
        import httpx

        query = _given(params or {}) or None
        try:
            return _checked(self._http.request(method, path, json=json, params=query, content=content)).json()
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    def download(self, path: str, file: IO[bytes]) -> None:
        """Write what a route answers into a file, as it comes."""
        import httpx

        try:
            with self._http.stream("GET", path) as response:
                file.writelines(_checked(response).iter_bytes())
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    def entities(self) -> Iterator[dict[str, Any]]:
        after = None
        while page := self.request("GET", "/api/entities", params={"limit": 1000, "after": after})[
            "entities"
        ]:
            yield from page
            after = page[-1]["id"]

    def entity(self, entity: str) -> dict[str, Any]:
        return dict(self.request("GET", entity_path(entity)))

    def put(
        self, entity: str, declaration: Mapping[str, Any], *, restore: bool = False, purge: bool = False
    ) -> dict[str, Any]:
        """Under a deleted Entity's id, say whether to `restore` its data or to `purge` it."""
        options = {"restore": restore, "purge": purge}
        return dict(self.request("PUT", entity_path(entity), params=options, json=declaration))

    def delete(self, entity: str, *, purge: bool = False) -> None:
        self.request("DELETE", entity_path(entity), params={"purge": purge})

    def events(
        self, entity: str, *, after: int = 0, conversation: str | None = None, person: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """Every stored event after `after`."""
        params = {"after": after, "conversation": conversation, "person": person, "limit": 1000}
        while page := self.request("GET", entity_path(entity, "events"), params=params)["events"]:
            yield from page
            params["after"] = page[-1]["seq"]

    def send(
        self,
        entity: str,
        text: str,
        *,
        conversation: str = "main",
        person: str | None = None,
        name: str | None = None,
        timezone: str | None = None,
        context: str | None = None,
        images: Sequence[str | Path] = (),
        id: str | None = None,
        wait: float | None = None,
    ) -> Reply:
        """Send a message and wait for its turn to end, or for `wait` seconds. It outlasts a restart of the bridge."""
        body = {"text": text, "conversation": conversation, "person": person, "context": context}
        body |= {"name": name, "timezone": timezone}
        id = id or uuid.uuid4().hex
        message = _given(body) | {
            "id": id,
            "images": [_picture(Path(path)) for path in images],
        }
        deadline = None if wait is None else time.monotonic() + wait
        outage, maybe_sent = _Outage(), False
        while True:
            left = (
                POLL_SECONDS if deadline is None else min(max(deadline - time.monotonic(), 0), POLL_SECONDS)
            )
            try:
                if maybe_sent and (known := self._known(entity, id, person, left)):
                    answer = known
                else:
                    answer = Reply(
                        **self.request("POST", entity_path(entity, "messages"), json=message | {"wait": left})
                    )
            except PopulaceError as error:
                if error.code == "NOT_RUNNING" and not maybe_sent:
                    raise
                outage.wait_out(error)
            else:
                if answer.ended or left < POLL_SECONDS:
                    return answer
                outage = _Outage()
            maybe_sent = True

    def wait(
        self, entity: str, id: str, *, person: str | None = None, seconds: float = POLL_SECONDS
    ) -> Reply:
        """How a message's turn ended, or how it stands after so many seconds."""
        path, outage = entity_path(entity, "messages", id), _Outage()
        while True:
            try:
                return Reply(**self.request("GET", path, params={"person": person, "wait": seconds}))
            except PopulaceError as error:
                outage.wait_out(error)

    def stream(self, entity: str, text: str, **options: Any) -> Iterator[dict[str, Any]]:
        """Send a message as `send` does, and follow its turn."""
        sent = self.send(entity, text, **options, wait=0)
        return self.follow(entity, sent.id, person=options.get("person"))

    def follow(self, entity: str, id: str, *, person: str | None = None) -> Iterator[dict[str, Any]]:
        """A turn's events, with `delta` and `reset` frames for live text, up to `turn_ended`."""
        import httpx

        path, after, outage, drafted = entity_path(entity, "messages", id, "stream"), 0, _Outage(), False
        while True:
            try:
                with self._http.stream(
                    "GET", path, params=_given({"after": after, "person": person})
                ) as response:
                    for line in _lines(_checked(response).iter_bytes()):
                        frame, outage = json.loads(line), _Outage()
                        after = frame.get("seq", after)
                        if frame["type"] in ("delta", "reset", "assistant"):
                            drafted = frame["type"] == "delta"
                        yield frame
                        if frame["type"] == "turn_ended":
                            return
                outage.wait_out(PopulaceError("The stream broke off."))
            except httpx.TransportError as error:
                outage.wait_out(self._unreachable(error))
            except PopulaceError as error:
                outage.wait_out(error)
            if drafted:  # the new stream begins with the text so far
                drafted = False
                yield {"type": "reset", "turn": id}

    def cancel(self, entity: str, id: str, *, person: str | None = None) -> Reply:
        return Reply(
            **self.request("POST", entity_path(entity, "messages", id, "cancel"), params={"person": person})
        )

    def _known(self, entity: str, id: str, person: str | None, wait: float) -> Reply | None:
        try:
            return Reply(
                **self.request(
                    "GET", entity_path(entity, "messages", id), params={"person": person, "wait": wait}
                )
            )
        except PopulaceError as error:
            if error.status == 404:
                return None
            raise

    def _unreachable(self, error: Exception) -> PopulaceError:
        import httpx

        code = (
            "NOT_RUNNING" if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else "UNREACHABLE"
        )
        advice = "Is `populace up` running, or the fleet deployed?"
        return PopulaceError(f"No fleet answers at {self.url} ({error}). {advice}", 0, code)


class _Outage:
    def __init__(self) -> None:
        self._since: float | None = None

    def wait_out(self, error: PopulaceError) -> None:
        self._since = self._since or time.monotonic()
        if error.status not in (0, 503) or time.monotonic() - self._since > OUTAGE_SECONDS:
            raise error
        time.sleep(0.25)


def entity_path(entity: str, *rest: str) -> str:
    return "/api/entities/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in (entity, *rest))


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _picture(path: Path) -> dict[str, Any]:
    return {"media_type": guess_type(path)[0], "data": b64encode(path.read_bytes()).decode()}


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx's own `iter_lines` also splits at U+2028 and the like, which JSON leaves unescaped."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from filter(None, whole)


def _checked(response: Any) -> Any:
    if response.is_success:
        return response
    try:
        problem = json.loads(response.read())["error"]
        raise PopulaceError(problem["message"], response.status_code, problem["code"])
    except (ValueError, KeyError, TypeError):
        raise PopulaceError(
            f"The bridge answered {response.status_code}.", response.status_code, "HTTP"
        ) from None
