"""Who is calling, whom they speak for, and how often they may."""

import asyncio
import hmac
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from time import thread_time
from typing import TypeVar

from entities.base.errors import NotOperator, TooMany, Unauthorized, UserError
from entities.base.manifests import registry
from entities.base.origin import KEPT_PREFIXES, OPERATOR, TOKEN, Origin
from entities.services.site import Services
from entities.store import tokens
from entities.store.tokens import Token

T = TypeVar("T")

CPU_SECONDS_PER_MINUTE = 10
NOBODY = Token("nobody", "nobody", f"{TOKEN}nobody", "guest", ())
_OPERATOR = Token(OPERATOR.removeprefix(TOKEN), "Operator", OPERATOR, "operator", (), shares_people=True)


class Access:
    def __init__(self, site: Services) -> None:
        self._site = site
        self._operator_secret = site.home.token(site.environ).encode()
        self._sent: defaultdict[str, deque[float]] = defaultdict(deque)
        self._computing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._computed: defaultdict[str, deque[tuple[float, float]]] = defaultdict(deque)
        """For each token, when its latest work ended and the seconds of CPU that it took."""

    async def identify(self, secret: str) -> Token:
        """Tokens are looked up on each use, so a revocation holds at once."""
        if hmac.compare_digest(secret.encode(errors="replace"), self._operator_secret):
            return _OPERATOR
        if secret and (token := await self._site.store.read(tokens.find, secret, self._site.clock())):
            return token
        raise Unauthorized("Send a valid token as `Authorization: Bearer TOKEN`.")

    def count_message(self, token: Token) -> None:
        """Enforce `messages_per_minute`. Each bridge counts for itself."""
        if token.messages_per_minute is None:
            return
        sent, now = self._sent[token.id], self._site.clock()
        while sent and sent[0] <= now - 60:
            sent.popleft()
        if len(sent) >= token.messages_per_minute:
            raise TooMany(f"This token may send {token.messages_per_minute} messages a minute.")
        sent.append(now)

    async def compute(self, token: Token, work: Callable[[], T]) -> T:
        """Run costly work in a thread. Any token but an Operator's has one thread, and so much CPU a minute."""
        if token.role == "operator":
            return await asyncio.to_thread(work)
        computing, computed = self._computing[token.id], self._computed[token.id]

        def timed() -> T:
            began = thread_time()
            try:
                return work()
            finally:
                computed.append((self._site.clock(), thread_time() - began))

        await computing.acquire()
        while computed and computed[0][0] <= self._site.clock() - 60:
            computed.popleft()
        if sum(seconds for _, seconds in computed) >= CPU_SECONDS_PER_MINUTE:
            computing.release()
            raise TooMany(f"This token has had its {CPU_SECONDS_PER_MINUTE} seconds of CPU for this minute.")
        # The thread runs on if the caller hangs up, so only its end lets the next one in.
        running = asyncio.get_running_loop().run_in_executor(None, timed)
        running.add_done_callback(lambda _: computing.release())
        return await asyncio.shield(running)


def bearer(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def speaker(token: Token, person: str | None, conversation: str) -> Origin:
    """A token speaks as its person. An Operator's may speak for another, who then has a guest's rights."""
    if person is None or person == token.person:
        if person and token.role == "operator":
            # A game's server passes on names that its players choose. None of them may pass for the Operator.
            raise UserError(
                "`person` can't start with `token:` or `person:`. Leave it out to speak as yourself."
            )
        return token.origin(conversation)
    if token.role != "operator":
        raise NotOperator("Only an Operator's token may speak for another person.")
    if person.startswith(KEPT_PREFIXES):
        raise UserError(
            "`person` can't start with `token:` or `person:`, which stand for people with tokens."
        )
    if person.startswith(tuple(f"{kind}:" for kind in registry().people)):
        raise UserError("`person` can't start with a chat's name and a colon, which stand for its users.")
    return Origin(person, "guest", conversation)


def user_of(token: Token, user: str | None, conversation: str) -> Origin:
    """On /v1 any token may name people. They are guests, and no other token's."""
    if user is None or token.shares_people:
        return speaker(token, user, conversation)
    return replace(token.origin(conversation), person=f"{token.person}/{user}", role="guest")


def hidden_from(token: Token) -> str | None:
    """The type of event that the token may not read. A briefing holds the Entity's knowledge and learnings."""
    return None if token.role == "operator" else "briefing"


def readable(token: Token, person: str | None) -> str | None:
    """Whose conversations the token reads when it asks for `person`'s. None is everyone's."""
    if token.role == "operator":
        return person
    if person not in (None, token.person):
        raise NotOperator("Only an Operator reads another person's conversations.")
    return token.person
