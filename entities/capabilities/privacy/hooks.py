import logging
from collections.abc import Sequence

from entities.interface import Services, Tx, Unreachable
from entities.store.declarations import mentioning

log = logging.getLogger(__name__)


def on_change(tx: Tx, ids: Sequence[str] | None) -> None:
    tx.many(
        "INSERT INTO retention VALUES (?, 0) ON CONFLICT (entity) DO UPDATE SET due_at = 0",
        [(id,) for id in mentioning(tx, ids, '"retention":')],
    )


async def on_sweep(site: Services) -> None:
    sql = "SELECT 1 FROM erasures WHERE retry_at <= ? UNION ALL SELECT 1 FROM retention WHERE due_at <= ? LIMIT 1"
    now = site.clock()
    if await site.store.read_little(lambda tx: tx.value(sql, now, now)):
        from entities.capabilities.privacy.actor import NAME, Privacy

        try:
            await site.fleet.actor(NAME, Privacy).nudge()
        except Unreachable:
            log.warning("%s does not answer, and is tried again", NAME)
