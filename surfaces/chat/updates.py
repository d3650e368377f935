"""Takes what arrives: decides who is admitted, and stores each update's effect exactly once."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from entities.base import attachments
from entities.base.errors import NotOperator, StoreUnavailable, TooLarge, UserError
from entities.base.origin import Origin
from entities.capabilities.chats import contacts, outbox, presences
from entities.capabilities.chats.address import Address, Id, platform_of
from entities.capabilities.chats.contacts import Contact
from entities.capabilities.chats.outbox import Post
from entities.capabilities.chats.presences import Assignment
from entities.services.writer import FencedTx, FencedWriter
from entities.store import approvals, inbox, people
from entities.store.actors import entity_actor
from entities.store.approvals import Decision
from entities.store.database import Tx
from entities.store.declarations import load_declaration
from surfaces import uploads
from surfaces.chat import commands, quoting
from surfaces.chat.bot_health import BotHealth, one_line
from surfaces.chat.link import Earlier, Incoming, OfferedFile, Rejected, TemporaryError, Verdict
from surfaces.uploads import Upload

log = logging.getLogger(__name__)

REMEMBER_UPDATES_SECONDS = 3 * 86_400
"""Telegram keeps an update for one day, and the other bots look back no further."""
MAX_STRANGERS = 10_000
MAX_NAME_CHARS = 64
CHATS_CAUGHT_UP = 50
FETCH_WAITS_SECONDS = (1, 2)

_DECISIONS: Mapping[str, Decision] = {"approve": "approved", "deny": "denied"}
_NOT_YOURS = "Only an operator or an approver can decide this, and no approver their own request."


def forget_the_old(fenced: FencedTx) -> None:
    sql = "DELETE FROM updates WHERE surface = ? AND taken_at < ?"
    fenced.tx.run(sql, fenced.actor, fenced.now - REMEMBER_UPDATES_SECONDS)
    fenced.tx.run(
        "DELETE FROM strangers WHERE surface = ? AND told_at <= "
        "(SELECT told_at FROM strangers WHERE surface = ? ORDER BY told_at DESC LIMIT 1 OFFSET ?)",
        *(fenced.actor, fenced.actor, MAX_STRANGERS),
    )


def _keep_name(tx: Tx, origin: Origin) -> None:
    """Other surfaces then show it. A linked person keeps the name that they have."""
    if origin.account is None:
        people.introduce(tx, origin)


class UpdateHandler:
    def __init__(
        self, writer: FencedWriter, health_of_bot: BotHealth, expect_turn: Callable[[], None]
    ) -> None:
        self._writer, self._health_of_bot, self._expect_turn = writer, health_of_bot, expect_turn
        self._site, self._surface = writer.site, writer.actor

    async def last_messages(self) -> Mapping[Address, int]:
        return await self._writer.read(lambda tx: contacts.last_messages(tx, self._surface, CHATS_CAUGHT_UP))

    async def hear(self, incoming: Incoming) -> str | None:
        try:
            return await self._hear(incoming)
        except StoreUnavailable:
            raise
        except Exception as error:  # unacknowledged, it would come again and stop the bot for everyone
            reason = self._health_of_bot.say(error)
            log.error(
                "%s set update %s aside: %s: %s", self._surface, incoming.id, type(error).__name__, reason
            )
            apology = (
                reason
                if isinstance(error, UserError)
                else "That message could not be taken. Please try again."
            )
            return (
                await self._once(incoming, lambda _: apology, markdown=False) if incoming.addressed else None
            )

    async def press(self, button: str, user: Id, name: str) -> Verdict:
        """A button holds nothing but the approval's id, so it works after any restart."""
        action, _, id = one_line(button, 100).partition(":")

        def decide(fenced: FencedTx) -> Verdict:
            entity = fenced.tx.value("SELECT entity FROM approvals WHERE id = ?", id)
            if entity is None or action not in _DECISIONS:
                return Verdict("That question is gone.", settled=True)
            entries = presences.entries(fenced.tx, self._surface, entity)
            if not any(entry.role_of(user) for entry in entries):
                return Verdict(_NOT_YOURS, settled=False)
            by = presences.person(fenced.tx, entries, user)
            try:
                fenced.to_nudge.add(approvals.decide(fenced.tx, id, _DECISIONS[action], by, fenced.now))
            except NotOperator:
                return Verdict(_NOT_YOURS, settled=False)
            except UserError as error:
                return Verdict(str(error), settled=True)
            _keep_name(fenced.tx, replace(by, name=one_line(name, MAX_NAME_CHARS) or None))
            decider = fenced.tx.value("SELECT decided_by FROM approvals WHERE id = ?", id)
            shown = one_line(people.name_for(fenced.tx, decider), MAX_NAME_CHARS)
            return Verdict(f"{_DECISIONS[action].title()} by {shown}.", settled=True)

        verdict = await self._writer.write(decide)
        self._expect_turn()
        return verdict

    async def _hear(self, incoming: Incoming) -> str | None:
        front, taken = await self._writer.read(
            lambda tx: (presences.front(tx, self._surface, incoming.address), self._was_taken(tx, incoming))
        )
        role = front.platform.role_of(incoming.user) if front else None
        if taken or not (incoming.addressed or (front and role and not front.platform.require_mention)):
            return None
        if front is None or role is None:
            return await self._writer.write(partial(self._turn_away, incoming, front is not None))
        name = one_line(incoming.user_name, MAX_NAME_CHARS)
        origin = incoming.address.origin(self._surface, incoming.user, role, name or None)
        origin = await self._writer.read(lambda tx: people.recognise(tx, origin))
        if command := commands.named_in(incoming.text):
            asked = commands.Asked(front.entity, origin, incoming.id, " ".join(incoming.text.split()[1:]))
            return await self._once(incoming, await command.prepare(asked, self._site), front.entity)
        body, notes = await self._body(front, origin.person, incoming)

        def accept(fenced: FencedTx) -> str:
            _keep_name(fenced.tx, origin)
            if not (body["text"].strip() or body.get("files")):
                return "\n".join(notes) or incoming.if_empty * incoming.addressed
            return "\n".join(notes + self._enqueue(fenced, front.entity, incoming.id, body, origin))

        answer = await self._once(incoming, accept, front.entity, markdown=False)
        self._expect_turn()
        return answer

    async def _body(
        self, front: Assignment, person: str, incoming: Incoming
    ) -> tuple[dict[str, Any], list[str]]:
        """The message as the inbox takes it, and what the person must be told of files that did not arrive."""
        earlier, unseen = await self._earlier(front, incoming)
        offered, most = quoting.files(incoming, earlier), attachments.MAX_PER_MESSAGE
        fetched = [await self._fetch(file) for file in offered[:most]]
        notes = [one for one in fetched if isinstance(one, str)]
        notes += [f"Only the first {most} files of a message are read."] * (len(offered) > most)
        try:
            body = await uploads.take(
                self._site, front.entity, person, [one for one in fetched if isinstance(one, Upload)]
            )
        except TooLarge as error:
            body, notes = {}, [*notes, str(error)]
        context = "\n".join([*notes, *unseen, *quoting.context(incoming, earlier)])
        return body | {"text": quoting.text(incoming)} | ({"context": context} if context else {}), notes

    async def _earlier(self, front: Assignment, incoming: Incoming) -> tuple[Sequence[Earlier], list[str]]:
        """What admitted people said since the Entity last read here, or why that is not known."""
        if incoming.earlier is None:
            return [], []
        last = await self._writer.read(
            lambda tx: contacts.last_message(tx, front.entity, self._surface, incoming.address)
        )
        if last and (incoming.address.direct or not front.platform.require_mention):
            return [], []
        try:
            earlier = await incoming.earlier(last)
        except (TemporaryError, Rejected) as error:
            return [], [f"What was said here before could not be read. {self._health_of_bot.say(error)}"]
        return [one for one in earlier if one.starts_thread or front.platform.role_of(one.user)], []

    async def _fetch(self, file: OfferedFile) -> Upload | str:
        if file.size > attachments.MAX_BYTES:
            return attachments.too_large(file.name)
        waits = list(FETCH_WAITS_SECONDS)
        while True:
            try:
                return Upload(file.name, await file.fetch(), file.media_type, file.voice_seconds)
            except (TemporaryError, Rejected) as error:
                if isinstance(error, Rejected) or not waits:
                    return f"{attachments.plain_name(file.name)} could not be fetched. {self._health_of_bot.say(error)}"
            await asyncio.sleep(waits.pop(0))

    def _enqueue(
        self, fenced: FencedTx, entity: str, id: str, body: Mapping[str, Any], origin: Origin
    ) -> list[str]:
        actor = entity_actor(entity)
        if (declaration := load_declaration(fenced.tx, entity)) is None:
            return []
        with self._site.instrumentation.accepting(actor, None) as trace:
            limit = declaration.runtime.max_inbox
            inbox.enqueue(
                fenced.tx, actor, id, inbox.MESSAGE, {**body, **trace}, origin, now=fenced.now, limit=limit
            )
        fenced.to_nudge.add(actor)
        paused = f"{declaration.name} is paused, and will answer once an operator resumes it."
        return [paused] if inbox.is_paused(fenced.tx, entity) else []

    async def _once(
        self,
        incoming: Incoming,
        act: Callable[[FencedTx], str],
        entity: str | None = None,
        *,
        markdown: bool = True,
    ) -> str | None:
        """One transaction holds the update's id, its effect and the bot's answer."""

        def take(fenced: FencedTx) -> str | None:
            sql = "INSERT INTO updates (surface, id, taken_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            if not fenced.tx.run(sql, self._surface, incoming.id, fenced.now):
                return None
            if entity and not incoming.answered_by_link:
                contact = Contact(
                    self._surface, incoming.address, one_line(incoming.chat_name, MAX_NAME_CHARS)
                )
                contacts.note(fenced.tx, entity, contact, incoming.number, fenced.now)
            return self._answer(fenced, incoming, Post(act(fenced), markdown=markdown), entity)

        return await self._writer.write(take)

    def _was_taken(self, tx: Tx, incoming: Incoming) -> bool:
        return bool(tx.one("SELECT 1 FROM updates WHERE surface = ? AND id = ?", self._surface, incoming.id))

    def _turn_away(self, incoming: Incoming, is_fronted: bool, fenced: FencedTx) -> str | None:
        person = f"{platform_of(self._surface)}:{incoming.user}"
        if is_fronted:
            text = f"You are not on the list. An operator can add your id, `{incoming.user}`, to `allowed_user_ids`."
        else:
            # On Slack each mention starts a thread of its own.
            place = incoming.address.chat if isinstance(incoming.user, str) else incoming.address.place
            person += f" in {place}"
            text = (
                f"No Entity answers here. The bot's operator can add `{place}` to an Entity's "
                f"`chats`, and your id, `{incoming.user}`, to its `allowed_user_ids`."
            )
        is_new = fenced.tx.run(
            "INSERT INTO strangers (surface, person, name, told_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(self._surface, person, one_line(incoming.user_name, MAX_NAME_CHARS), fenced.now),
        )
        return (
            self._answer(fenced, incoming, Post(text), None) if is_new or incoming.answered_by_link else None
        )

    def _answer(self, fenced: FencedTx, incoming: Incoming, post: Post, entity: str | None) -> str:
        if post.text and not incoming.answered_by_link:
            outbox.put(fenced.tx, self._surface, str(incoming.address), entity, post, fenced.now)
            fenced.to_nudge.add(self._surface)
        return post.text
