from collections.abc import Iterator, Sequence

from entities.capabilities.chats import health, posting, presences
from entities.capabilities.chats.address import id_from
from entities.capabilities.chats.settings import Platform, Presence
from entities.interface import Declaration, Origin, Problem, Reason, Tx

on_event = posting.post_event
on_change = presences.refresh


def has_lapsed(tx: Tx, entity: str, origin: Origin) -> bool:
    """Whether the Entity's bots no longer list this account in that role. A linked one has its person's role."""
    kind, _, user = (origin.account or origin.person).partition(":")
    if not user.isalnum():
        return False
    # Work that another Entity passed on came through that one's bot.
    sql = "SELECT DISTINCT platform FROM presences WHERE surface LIKE ? AND entity = COALESCE(?, entity)"
    entries = tx.column(sql, f"surface/{kind}/%", None if origin.hops else entity)
    roles = {Platform.model_validate_json(entry).role_of(id_from(user)) for entry in entries}
    if origin.account or origin.role == "guest":
        return not any(roles)
    return roles.isdisjoint(("operator", origin.role))


def validate_fleet(entities: Sequence[Declaration]) -> Iterator[Problem]:
    answering: dict[tuple[str, str], str] = {}
    for entity in entities:
        for bot in entity.section(Presence).bots:
            if not bot.users:
                text = f"its {bot.type} bot admits nobody until `allowed_user_ids` has an id"
                yield Problem(entity.id, ("presence",), text, is_warning=True)
            for chat in presences.claims(bot):
                if first := answering.get((bot.surface, chat)):
                    yield Problem(entity.id, ("presence",), presences.clash(bot, chat, first, entity.id))
                answering[bot.surface, chat] = entity.id


def diagnose(tx: Tx, entity: Declaration, now: float) -> Iterator[Reason]:
    for bot in health.of_bots(tx, now, entity.id):
        if not bot.healthy:
            yield Reason("bot_unhealthy", f"Its bot {bot.name} is unhealthy. {bot.problem}")
