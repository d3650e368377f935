"""Which Entity each bot fronts in each chat. The supervisor runs the bots that this lists in `surfaces`."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from entities.base.origin import Role
from entities.capabilities.chats.address import Address, Id
from entities.capabilities.chats.settings import BOT_TYPES, Platform, Presence
from entities.interface import ConfigError, Origin, Tx, load_declaration, to_json
from entities.store import people
from entities.store.batches import batches
from entities.store.declarations import mentioning


@dataclass(frozen=True, slots=True)
class Assignment:
    entity: str
    platform: Platform


@dataclass(frozen=True, slots=True)
class Terms:
    """What all entries for one bot share."""

    base_url: str
    hears_all: bool
    """It must hear messages that do not address it."""
    app_variable: str | None = None


def front(tx: Tx, surface: str, address: Address) -> Assignment | None:
    """The Entity that lists the topic, else the one that lists the chat, else the one that lists none."""
    row = tx.one(
        "SELECT entity, platform FROM presences WHERE surface = ? AND chat IN (?, ?, '') "
        "ORDER BY LENGTH(chat) DESC LIMIT 1",
        *(surface, address.place, str(address.chat)),
    )
    return Assignment(row["entity"], Platform.model_validate_json(row["platform"])) if row else None


def entries(tx: Tx, surface: str, entity: str) -> list[Platform]:
    """The Entity's entries for this bot."""
    sql = "SELECT DISTINCT platform FROM presences WHERE entity = ? AND surface = ? ORDER BY platform"
    return [Platform.model_validate_json(text) for text in tx.column(sql, entity, surface)]


def person(tx: Tx, listing: Sequence[Platform], user: Id) -> Origin:
    """Who this user is, with the highest role that those entries give, unless they are linked to a person."""
    roles = {entry.role_of(user) for entry in listing}
    role: Role = "operator" if "operator" in roles else "member" if "member" in roles else "guest"
    return people.recognise(tx, Origin(f"{listing[0].type}:{user}", role))


def claims(platform: Platform) -> list[str]:
    return list(dict.fromkeys(platform.chats)) or [""]


def clash(platform: Platform, chat: str, first: str, second: str) -> str:
    where = f"chat {chat}" if chat else "every chat"
    who = f"{first} answers twice" if first == second else f"{first} and {second} both answer"
    return f"{who} in {where} of the bot {platform.variable}. Give each entry its own `chats`."


def refresh(tx: Tx, ids: Sequence[str] | None) -> None:
    """The last step of a change to these Entities, or with None to what they all draw on."""
    listing = "SELECT entity, surface, chat, platform FROM presences ORDER BY surface, chat"
    before = tx.all(listing)
    if ids is None:
        tx.run("DELETE FROM presences")
    for marks, some in batches(ids or ()):
        tx.run(f"DELETE FROM presences WHERE entity IN ({marks})", *some)
    for id in mentioning(tx, ids, *(f'"type":"{kind}"' for kind in BOT_TYPES)):
        declaration = load_declaration(tx, id)
        for platform in declaration.section(Presence).bots if declaration else ():
            _claim(tx, id, platform)
    _list_bots(tx)
    if before and before != tx.all(listing):
        from entities.runtime.revoking import end_lapsed_work

        end_lapsed_work(tx, time.time())


def _claim(tx: Tx, id: str, platform: Platform) -> None:
    entry = platform.model_dump_json(exclude={"chats"})
    for chat in claims(platform):
        holder = tx.value(
            "SELECT entity FROM presences WHERE surface = ? AND chat = ?", platform.surface, chat
        )
        if holder:
            raise ConfigError(clash(platform, chat, holder, id))
        tx.run(
            "INSERT INTO presences (surface, chat, entity, platform, base_url, hears_all) VALUES (?, ?, ?, ?, ?, ?)",
            *(platform.surface, chat, id, entry, platform.base_url or "", int(not platform.require_mention)),
        )


def _list_bots(tx: Tx) -> None:
    wanted: dict[str, str] = {}
    hear_all = set(tx.column("SELECT surface FROM presences WHERE hears_all = 1"))
    for row in tx.all("SELECT DISTINCT surface, platform FROM presences"):
        name, entry = row["surface"], Platform.model_validate_json(row["platform"])
        terms = to_json(asdict(Terms(entry.base_url or "", name in hear_all, entry.app_variable)))
        if wanted.setdefault(name, terms) != terms:
            keys = "`base_url`" + " and `app_token_env`" * bool(entry.app_variable)
            raise ConfigError(f"Every entry for the bot {entry.variable} needs the same {keys}.")
    listed = {row["name"]: row["settings"] for row in tx.all("SELECT name, settings FROM surfaces")}
    for name in listed.keys() - wanted.keys():
        if name.startswith(tuple(f"surface/{kind}/" for kind in BOT_TYPES)):
            tx.run("DELETE FROM surfaces WHERE name = ?", name)
    tx.many(
        "INSERT INTO surfaces (name, settings) VALUES (?, ?) "
        "ON CONFLICT (name) DO UPDATE SET settings = excluded.settings",
        [(name, settings) for name, settings in wanted.items() if listed.get(name) != settings],
    )


def terms(tx: Tx, surface: str) -> Terms | None:
    text = tx.value("SELECT settings FROM surfaces WHERE name = ?", surface)
    return Terms(**json.loads(text)) if text else None
