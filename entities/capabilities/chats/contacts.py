"""The chats in which an Entity has been spoken to. It can write first to these, and to no others."""

from dataclasses import dataclass, replace

from entities.capabilities.chats import presences
from entities.capabilities.chats.address import Address, platform_of
from entities.interface import Origin, Tx

MAX_CONSIDERED = 1000


@dataclass(frozen=True, slots=True)
class Contact:
    surface: str
    address: Address
    name: str

    @property
    def id(self) -> str:
        return f"{platform_of(self.surface)}:{self.address.place}"

    @property
    def origin(self) -> Origin:
        """For a notice to this chat."""
        return self.address.origin(self.surface, self.address.chat, "guest")


def note(tx: Tx, entity: str, contact: Contact, message: int, now: float) -> None:
    tx.run(
        "INSERT INTO contacts (entity, surface, address, name, last_message, heard_at) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (entity, surface, address) DO UPDATE SET "
        "name = excluded.name, last_message = excluded.last_message, heard_at = excluded.heard_at",
        *(entity, contact.surface, str(contact.address), contact.name, message, now),
    )


def known(tx: Tx, entity: str) -> list[Contact]:
    """The latest first. Left out are chats that it no longer fronts, and people who are no longer admitted."""
    sql = "SELECT surface, address, name FROM contacts WHERE entity = ? ORDER BY heard_at DESC LIMIT ?"
    found: dict[str, Contact] = {}
    for row in tx.all(sql, entity, MAX_CONSIDERED):
        address = Address.parse(row["address"])
        if platform_of(row["surface"]) == "slack":  # every question there starts a thread
            address = replace(address, thread=None)
        contact = Contact(row["surface"], address, row["name"])
        front = presences.front(tx, contact.surface, address)
        if front and front.entity == entity and (not address.direct or front.platform.role_of(address.chat)):
            found.setdefault(contact.id, contact)
    return list(found.values())


def find(tx: Tx, entity: str, wanted: str) -> list[Contact]:
    """The one with this id, such as `telegram:7`, else those with this name."""
    contacts, wanted = known(tx, entity), wanted.strip().casefold()
    return [contact for contact in contacts if contact.id.casefold() == wanted] or [
        contact for contact in contacts if contact.name.casefold() == wanted
    ]


def last_message(tx: Tx, entity: str, surface: str, address: Address) -> int:
    sql = "SELECT last_message FROM contacts WHERE entity = ? AND surface = ? AND address = ?"
    return int(tx.value(sql, entity, surface, str(address)) or 0)


def last_messages(tx: Tx, surface: str, limit: int) -> dict[Address, int]:
    """For the bot's latest chats, the platform's id of the last message that it took."""
    rows = tx.all(
        "SELECT address, MAX(last_message) AS message FROM contacts WHERE surface = ? "
        "GROUP BY address ORDER BY MAX(heard_at) DESC LIMIT ?",
        *(surface, limit),
    )
    return {Address.parse(row["address"]): row["message"] for row in rows}
