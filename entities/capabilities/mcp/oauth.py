"""OAuth for one connection. The SDK does the protocol; this gives it our store and our guarded HTTP."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from mcp.client.oauth import (
    AuthContext,
    Challenge,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
)

from entities.base.errors import TooMany
from entities.capabilities.mcp import oauth_rows
from entities.capabilities.mcp.endpoint import Endpoint
from entities.capabilities.mcp.failures import explain
from entities.capabilities.mcp.http import Clients
from entities.capabilities.mcp.registration import Registration
from entities.interface import Redactor, Services, Tx, UserError
from entities.services.vault import Vault
from entities.store import audit

MAX_SIGN_INS = 20

_AUTHOR: ContextVar[str | None] = ContextVar("mcp_oauth_author", default=None)
"""Set while a person signs in or out, and not while a token is refreshed."""
_CLIENT = "client"
_SESSION = "state"  # no cookie ties a sign-in to a browser; its one-time state does


@dataclass(frozen=True, slots=True)
class Store:
    site: Services
    vault: Vault
    registration: Registration

    async def get(self, key: StoreKey, /) -> str | None:
        return await self.site.store.read(self._get, _text(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        author = _AUTHOR.get() if key.kind == "tokens" else None

        def swap(tx: Tx) -> bool:
            tx.lock(self.registration.connection)
            if matches := self._get(tx, _text(key)) == expected:
                self.put(tx, _text(key), value, ttl)
                if author and value != expected:
                    self._audit(tx, "server.signed_in" if value else "server.signed_out", author)
            return matches

        return await self.site.store.write(swap)

    async def client(self) -> RegisteredClient | None:
        """One that a person registered by hand."""
        stored = await self.site.store.read(self._get, _CLIENT)
        return RegisteredClient.model_validate_json(stored) if stored else None

    def put(self, tx: Tx, key: str, value: str | None, ttl: int | None = None) -> None:
        expires_at = None if ttl is None else self.site.clock() + ttl
        oauth_rows.put(tx, self.vault, self.registration, key, value, expires_at)

    def forget(self, tx: Tx, author: str) -> None:
        connection = self.registration.connection
        if connection in oauth_rows.signed_in(tx):  # with tokens that this key can't open
            self._audit(tx, "server.signed_out", author)
        oauth_rows.forget(tx, connection)

    def _audit(self, tx: Tx, action: str, author: str) -> None:
        with tx.by(author):
            audit.record(tx, action, self.registration.subject, entity=self.registration.entity)

    def _get(self, tx: Tx, key: str) -> str | None:
        value: str | None = oauth_rows.get(
            tx, self.vault, self.registration.connection, key, self.site.clock()
        )
        return value


def _text(key: StoreKey) -> str:
    return f"{key.kind}/{key}"


@contextmanager
def _by(author: str) -> Iterator[None]:
    token = _AUTHOR.set(author)
    try:
        yield
    finally:
        _AUTHOR.reset(token)


class OAuth:
    def __init__(self, store: Store, endpoint: Endpoint, redactor: Redactor) -> None:
        self._store, self._redactor, self._url = store, redactor, endpoint.url
        self._user = store.registration.connection
        self._clients = Clients(endpoint, redactor)
        self._app = OAuthApp(
            "populace", store=store, server_settings=self._settings, http_client_factory=self._clients
        )
        self.auth: UserAuth = self._app.auth(endpoint.url, user_id=self._user)
        self.challenge: Challenge | None = None
        """The server's last refusal, which may name the scopes that it wants."""

    async def start(
        self, public_url: str, client_id: str | None, client_secret: str | None, author: str
    ) -> str:
        """Return the address that the person opens to sign in."""
        site = self._store.site
        if await site.store.write(oauth_rows.sign_ins_under_way, self._user, site.clock()) >= MAX_SIGN_INS:
            raise TooMany(f"{MAX_SIGN_INS} sign-ins to this server are under way. Try again in ten minutes.")
        self._redactor.add(client_secret)
        with self._explained():
            if client_id:
                await self._keep_client(client_id, client_secret)
            request = await self.auth.start_authorization(
                self.challenge, session_id=_SESSION, redirect_uri=public_url + oauth_rows.CALLBACK_PATH
            )
        key = oauth_rows.state_key(request.state)
        await site.store.write(self._store.put, key, author, oauth_rows.SIGN_IN_SECONDS)
        return request.url

    async def finish(self, callback_url: str, author: str) -> None:
        with self._explained(), _by(author):
            await self._app.finish_authorization(callback_url, user_id=self._user, session_id=_SESSION)
        self.challenge = None
        site = self._store.site
        await site.store.write(self._store.put, oauth_rows.SINCE, str(site.clock()))

    async def sign_out(self, author: str) -> None:
        """Revoke the tokens if the server allows it, and forget them in any case."""
        with self._explained(), _by(author):
            await self.auth.delete_tokens()
        await self._store.site.store.write(self._store.forget, author)

    async def _keep_client(self, client_id: str, client_secret: str | None) -> None:
        """The secret is tied to today's issuer, and is never sent to another that the server names later."""
        await self._store.site.store.write(self._store.put, _CLIENT, None)
        issuer = (await self.auth.discover()).authorization_server.issuer
        client = RegisteredClient(issuer=issuer, client_id=client_id, client_secret=client_secret)
        await self._store.site.store.write(self._store.put, _CLIENT, client.model_dump_json())

    async def _settings(self, context: AuthContext) -> ServerSettings:
        return ServerSettings(client=await self._store.client())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OAuthError, ValueError) as error:
            reason = explain(error) if isinstance(error, OAuthError) else f"OAuth failed.\n{error}"
            raise UserError(self._redactor(reason)) from None
