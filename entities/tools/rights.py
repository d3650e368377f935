"""Whether someone still has the rights that their work was accepted with."""

from entities.base.manifests import registry
from entities.base.origin import OPERATOR, Origin
from entities.store import tokens
from entities.store.database import Tx
from entities.tools.hooks import HAS_LAPSED

SHUT_OUT = "whoever asked for it no longer has access"


def has_lapsed(tx: Tx, entity: str, origin: Origin, now: float) -> bool:
    """Their token is revoked or has expired, or the capability that admitted them no longer would."""
    if token := tokens.id_behind(origin.person):
        return origin.person != OPERATOR and not tokens.is_valid(tx, token, now)
    admitted_by = registry().people.get(origin.person.partition(":")[0])
    return admitted_by is not None and HAS_LAPSED.of(admitted_by)(tx, entity, origin)
