"""Whether someone still has the rights that their work was accepted with."""

from entities.config.presence import BOT_TYPES, Platform
from entities.origin import OPERATOR, Origin
from entities.store import tokens
from entities.store.database import Tx

SHUT_OUT = "whoever asked for it no longer has access"


def has_lapsed(tx: Tx, entity: str, origin: Origin, now: float) -> bool:
    """Their token is revoked or has expired, or the Entity's bots no longer list them in that role."""
    if token := tokens.id_behind(origin.person):
        return origin.person != OPERATOR and not tokens.is_valid(tx, token, now)
    kind, _, user = origin.person.partition(":")
    if kind not in BOT_TYPES or not user.isdecimal():
        return False
    # Work that another Entity passed on came through that one's bot.
    sql = "SELECT DISTINCT platform FROM presences WHERE surface LIKE ? AND entity = COALESCE(?, entity)"
    entries = tx.column(sql, f"surface/{kind}/%", None if origin.hops else entity)
    roles = {Platform.model_validate_json(entry).role_of(int(user)) for entry in entries}
    return roles.isdisjoint(("operator", origin.role))
