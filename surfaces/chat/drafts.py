"""Shows replies while the model writes them. The outbox's next post to a chat takes the place of its draft."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from entities.api.feeds import Watched
from entities.capabilities.chats import outbox
from entities.capabilities.chats.address import Address
from entities.services.site import Unreachable
from entities.services.writer import FencedWriter
from entities.store import inbox
from entities.store.database import Tx
from surfaces.chat.link import Rejected, StreamingLink
from surfaces.chat.styling import split, styled

NO_EVENTS = 2**62


@dataclass(frozen=True, slots=True)
class Turn:
    actor: str
    owner: str
    id: str


def busy_chats(tx: Tx, surface: str, now: float, within: float = 0) -> dict[str, Turn]:
    """Those with a turn that is running, or that became due `within` the last seconds."""
    rows = tx.all(
        "SELECT actor, owner, id, origin FROM inbox WHERE due_at <= ? AND (held = 1 OR due_at > ?) "
        f"AND background = 0 AND kind NOT IN {inbox.ERRANDS} AND origin LIKE ? ORDER BY number LIMIT 1000",
        *(now, now - within, f"%{surface}%"),
    )
    found: dict[str, Turn] = {}
    for row in rows:
        if (origin := json.loads(row["origin"]))["surface"] == surface:
            found.setdefault(origin["address"], Turn(row["actor"], row["owner"], row["id"]))
    return found


class Drafts:
    def __init__(self, writer: FencedWriter, link: StreamingLink) -> None:
        self._writer, self._link, self._surface = writer, link, writer.actor
        self._shown: dict[str, str] = {}
        """The text of each chat's draft, the one that has stood longest first."""

    async def due(self) -> Mapping[str, Turn | None]:
        """The chats that may need a change, in the order in which they get one."""
        now = self._writer.site.clock()
        busy, drafts = await self._writer.read(
            lambda tx: (busy_chats(tx, self._surface, now), outbox.drafts(tx, self._surface))
        )
        self._shown = {address: text for address, text in self._shown.items() if address in drafts}
        order = [address for address in (*drafts, *busy) if address not in self._shown] + list(self._shown)
        return {address: busy.get(address) for address in order}

    async def update(self, address: str, turn: Turn | None) -> bool:
        """Call it while nothing else sends to that chat. Return whether the platform was asked for anything."""
        text = await self._written(turn) if turn else ""
        # In this order, a reply that has been finished meanwhile is seen in the outbox.
        waiting, message = await self._writer.read(
            lambda tx: (
                outbox.first(tx, self._surface, address),
                outbox.drafts(tx, self._surface).get(address),
            )
        )
        if (
            waiting
            or (turn and not text.strip())
            or not (turn or message)
            or text == self._shown.get(address)
        ):
            return False
        to, link = Address.parse(address), self._link
        self._shown.pop(address, None)
        if not turn:  # it ended without a word, as when it is stopped
            with suppress(Rejected):
                await link.delete(to, message or "")
            await self._note(address, None)
            return True
        part = next(split(styled(f"{text[: link.part_units].rstrip()} …"), link.part_units, link.fits))
        if message:
            await link.edit(to, message, part, quietly=False)
        else:
            await self._note(address, await link.send_text(to, part, "", buttons={}, quietly=False))
        self._shown[address] = text
        return True

    async def _written(self, turn: Turn) -> str:
        try:
            live = await self._writer.site.fleet.peek(turn.actor, Watched).watch(0, NO_EVENTS, -1, 0)
        except Unreachable:
            return ""
        texts = (draft.text for draft in live.drafts if (draft.owner, draft.turn) == (turn.owner, turn.id))
        return next(texts, "")[: self._link.part_units]

    async def _note(self, address: str, message: str | None) -> None:
        await self._writer.write(lambda fenced: outbox.note_draft(fenced.tx, self._surface, address, message))
