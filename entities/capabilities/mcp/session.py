"""The way to one server under one version of its settings: a link, and a new link whenever that one breaks."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from mcp.client.oauth import AuthorizationRequiredError

from entities.capabilities.mcp import listings
from entities.capabilities.mcp.endpoint import Endpoint
from entities.capabilities.mcp.failures import causes
from entities.capabilities.mcp.link import Link, SessionExpired
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.oauth import OAuth, Store
from entities.capabilities.mcp.questions import Call, Questions
from entities.capabilities.mcp.registration import Registration
from entities.capabilities.mcp.results import Outcome
from entities.interface import Redactor, Services, ToolError, UserError
from entities.services.vault import Vault

log = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 60.0


class ServerSession:
    def __init__(
        self,
        site: Services,
        vault: Vault,
        registration: Registration,
        endpoint: Endpoint,
        questions: Questions,
    ) -> None:
        self._questions, self._has_asked = questions, False
        self._site, self._registration, self._endpoint = site, registration, endpoint
        self._redactor = Redactor()
        for credential in endpoint.credentials:
            self._redactor.add(credential)
        self._oauth: OAuth | None = None
        if endpoint.transport != "stdio" and "authorization" not in map(str.lower, endpoint.headers):
            self._oauth = OAuth(Store(site, vault, registration), endpoint, self._redactor)
        if registration.entity and endpoint.cwd == site.home.folder(registration.entity):
            endpoint.cwd.mkdir(
                parents=True, exist_ok=True
            )  # an Entity declared through the bridge has none yet
        self._links: list[Link] = []
        self._finished = False
        # The SDK logs what it could not parse, and httpx2 each URL. Either may hold a credential.
        for name in ("mcp.client", "mcp.shared", "client", "httpx2"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    def serves(self, registration: Registration, endpoint: Endpoint) -> bool:
        return (registration, endpoint) == (self._registration, self._endpoint)

    def oauth(self) -> OAuth:
        if self._oauth is None:
            raise UserError(
                "Only an http or sse server with no Authorization header of its own can be signed in to."
            )
        return self._oauth

    async def opened(self) -> Link:
        if self._finished:
            raise ToolError("Its settings changed just now, and the request was not made.")
        if not self._links or self._links[-1].retired:
            auth = self._oauth.auth if self._oauth else None
            self._links = [link for link in self._links if not link.task.done()]
            self._links.append(
                Link(self._endpoint, self._registration.connection, self._redactor, auth, self)
            )
        link = self._links[-1]
        await link.opened()
        return link

    async def refresh(self) -> list[ListedTool]:
        if self._links and (link := self._links[-1]).is_open:
            try:
                await link.relist()
                return link.tools
            except ToolError:
                pass  # a new link either works or stores why not
        return (await self.opened()).tools

    async def call(self, call: Call, tool: str, arguments: dict[str, Any], meta: Any) -> Outcome:
        seconds = self._registration.server.timeout
        try:
            return await (await self.opened()).call(call, tool, arguments, seconds, meta)
        except SessionExpired:
            try:
                return await (await self.opened()).call(call, tool, arguments, seconds, meta)
            except SessionExpired as error:
                raise ToolError(
                    str(error)
                ) from None  # a caller that unpickled `Forgotten` would load the SDK

    def hang_up(self) -> None:
        for link in self._links:
            link.retire()

    def close(self) -> None:
        for link in self._links:
            link.close()

    async def finish(self) -> None:
        """Let the calls under way end, and return once every process is gone."""
        self._finished = True
        self.hang_up()
        await asyncio.gather(*(link.task for link in self._links), return_exceptions=True)

    async def listed(self, tools: list[ListedTool], instructions: str) -> None:
        await self._site.store.write(listings.record_tools, self._registration, tools, instructions)

    async def failed(self, error: str, seconds: float) -> None:
        """The longer it took to fail, the longer turns wait before they have it tried again."""
        if not self._finished:
            log.warning("%s can't be reached. %s", self._registration.connection, error)
            retry_at = self._site.clock() + min(5 * seconds, MAX_PAUSE_SECONDS)
            await self._site.store.write(listings.record_failure, self._registration, error, retry_at)

    async def asked(self, calls: Sequence[Call], params: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self._has_asked:
            await self._site.store.write(listings.record_question, self._registration)
            self._has_asked = True
        return await self._questions.ask(calls, params)

    def saw(self, error: BaseException) -> None:
        for cause in causes(error):
            if self._oauth and isinstance(cause, AuthorizationRequiredError):
                self._oauth.challenge = cause.challenge
