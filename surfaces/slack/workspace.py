"""Slack's Web API for one workspace: its errors, its names and its files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from entities.base.attachments import MAX_BYTES
from entities.capabilities.chats.address import Address
from surfaces.chat.link import Rejected, TemporaryError

BASE_URL = "https://slack.com"
FILE_HOSTS = ("files.slack.com", "files.slack-gov.com")
NAMES_KEPT_SECONDS = 3600.0

BAD_TOKEN = "Slack does not accept the bot's token. It starts with xoxb-, and is under OAuth & Permissions."
BAD_APP_TOKEN = (
    "Slack does not accept the app-level token. It starts with xapp-, needs the scope connections:write, "
    "and is under Basic Information."
)
_REFUSED = (
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
)
_MAY_PASS = (
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
)


@contextmanager
def translated(if_refused: str = BAD_TOKEN) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        answer = error.response
        data = getattr(answer, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if code in _REFUSED:
            raise TemporaryError(f"{if_refused} It says: {code}") from None
        if code is None or code in _MAY_PASS:
            wait = float(answer.headers.get("Retry-After", 0))
            raise TemporaryError(f"Slack says: {code or 'nothing that can be read'}", wait) from None
        advice = (
            f". Give the app the scope {answer['needed']}, and install it again."
            if answer.get("needed")
            else ""
        )
        raise Rejected(f"Slack says: {code}{advice}") from None
    except (OSError, aiohttp.ClientError, SlackRequestError) as error:
        raise TemporaryError(f"Slack can't be reached: {error or type(error).__name__}") from None


class Workspace:
    def __init__(self, token: str, base_url: str) -> None:
        self._base = URL(base_url or BASE_URL)
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(300, sock_connect=30, sock_read=60)
        )
        # The outbox tries again, and a second layer of that could repeat a post.
        self.api = AsyncWebClient(token, f"{self._base}/api/", session=self._session, retry_handlers=[])
        self.me = self.my_name = ""
        self._names: dict[str, str] = {}
        self._names_at = monotonic()
        self._direct: dict[str, str] = {}

    async def open(self) -> None:
        with translated():
            found = await self.api.auth_test()
        if not found.get("bot_id"):  # with a person's token it would answer as that person
            raise TemporaryError(BAD_TOKEN)
        self.me, self.my_name = found["user_id"], found["user"]

    async def close(self) -> None:
        await self._session.close()

    async def channel_at(self, address: Address) -> str:
        chat = str(address.chat)
        if address.direct and chat not in self._direct:
            with translated():
                self._direct[chat] = (await self.api.conversations_open(users=chat))["channel"]["id"]
        return self._direct[chat] if address.direct else chat

    async def name_of(self, id: str) -> str:
        """Of a person or a channel. It is empty while Slack does not tell."""
        if monotonic() - self._names_at > NAMES_KEPT_SECONDS:
            self._names, self._names_at = {}, monotonic()
        if id not in self._names:
            with suppress(TemporaryError, Rejected), translated():
                name = await self._look_up(id)
                self._names[id] = name
        return self._names.get(id, "")

    async def _look_up(self, id: str) -> str:
        if not id.startswith(("U", "W")):
            return str((await self.api.conversations_info(channel=id))["channel"].get("name", ""))
        user: dict[str, Any] = (await self.api.users_info(user=id))["user"]
        return str(user.get("profile", {}).get("display_name") or user.get("real_name") or user["name"])

    async def respond(self, url: str, message: dict[str, Any]) -> None:
        """To a slash command, for the asker's eyes only. That works also where the bot is no member."""
        async with self._session.post(url, json=message | {"response_type": "ephemeral"}) as answer:
            answer.raise_for_status()

    async def download(self, file: dict[str, Any]) -> bytes:
        """The token goes to Slack's own file server only. A file that is kept elsewhere has that place's address."""
        if file.get("file_access") == "check_file_info":  # as from another organisation
            with translated():
                file = (await self.api.files_info(file=file["id"]))["file"]
        url = URL(file.get("url_private_download") or file.get("url_private") or "")
        is_slacks = url.scheme == "https" and url.host in FILE_HOSTS
        if not (is_slacks or (url.absolute and url.origin() == self._base.origin())):
            raise Rejected("It is not kept in Slack.")
        headers = {"Authorization": f"Bearer {self.api.token}"}
        with translated():
            async with self._session.get(url, headers=headers, allow_redirects=False) as answer:
                if answer.status == 429 or answer.status >= 500:
                    raise TemporaryError(f"Slack answers {answer.status}.")
                if answer.status != 200:  # a redirect leads to the page for signing in
                    raise Rejected(f"Slack answers {answer.status}. The app needs the scope files:read.")
                data = bytearray()
                async for chunk in answer.content.iter_any():
                    data += chunk
                    if len(data) > MAX_BYTES:
                        raise Rejected("It is too large.")
        return bytes(data)
