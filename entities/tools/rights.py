"""Whether someone still has the rights that their work was accepted with."""

from entities.base.manifests import registry
from entities.base.origin import OPERATOR, TOKEN, Origin, namer_of
from entities.store import people, tokens
from entities.store.database import Tx
from entities.tools.hooks import HAS_LAPSED

SHUT_OUT = "whoever asked for it no longer has access"


def has_lapsed(tx: Tx, entity: str, origin: Origin, now: float) -> bool:
    """Their token is revoked or has expired, their role is less, or whatever admitted them no longer would."""
    account = origin.account or namer_of(origin.person) or origin.person
    if account == OPERATOR:
        return False
    if people.has_lost_role(tx, origin):
        return True
    if account.startswith(TOKEN):
        return not tokens.is_valid(tx, account.removeprefix(TOKEN), now)
    admitted_by = registry().people.get(account.partition(":")[0])
    return admitted_by is not None and HAS_LAPSED.of(admitted_by)(tx, entity, origin)
