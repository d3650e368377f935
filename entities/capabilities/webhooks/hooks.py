from collections.abc import Iterator, Sequence

from entities.capabilities.webhooks.settings import Webhooks
from entities.gates.addresses import Guard
from entities.interface import Declaration, Event, FencedTx, Item, Problem, Reason, Refused, Tx, entity_actor
from entities.store.declarations import mentioning

SENDER = "surface/webhooks/outgoing"
KEPT_EVENTS = 10_000
"""An event that is so far behind its Entity's newest is no longer sent."""


def on_event(fenced: FencedTx, item: Item, event: Event, entity: Declaration) -> None:
    for name, hook in entity.section(Webhooks).outgoing.items():
        if event.type in hook.events and fenced.actor == entity_actor(entity.id):
            tx, key = fenced.tx, (entity.id, name)
            tx.run(
                "INSERT INTO deliveries (entity, webhook, seq, due_at) VALUES (?, ?, ?, ?)",
                *key,
                event.seq,
                fenced.now,
            )
            tx.run(
                "DELETE FROM deliveries WHERE entity = ? AND webhook = ? AND seq <= ?",
                *key,
                event.seq - KEPT_EVENTS,
            )
            fenced.to_nudge.add(SENDER)


def on_change(tx: Tx, ids: Sequence[str] | None) -> None:
    """The sender runs while any Entity has an outgoing webhook."""
    if mentioning(tx, ids, '"outgoing":'):
        tx.run("INSERT INTO surfaces (name, settings) VALUES (?, '{}') ON CONFLICT DO NOTHING", SENDER)
    elif tx.one("SELECT 1 FROM surfaces WHERE name = ?", SENDER) and not mentioning(tx, None, '"outgoing":'):
        tx.run("DELETE FROM surfaces WHERE name = ?", SENDER)
        tx.run("DELETE FROM deliveries")


def validate(entity: Declaration) -> Iterator[Problem]:
    if "webhooks" not in entity.merged:
        return
    for name, outgoing in entity.section(Webhooks).outgoing.items():
        try:
            if "${" not in outgoing.url:
                Guard(entity.network.allow).check_url(outgoing.url, ("https", "http"))
        except Refused as error:
            yield Problem(entity.id, ("webhooks", "outgoing", name, "url"), f"{error} See `network.allow`.")
    for name, incoming in entity.section(Webhooks).incoming.items():
        if incoming.starts == "goal" and not incoming.instructions.strip():
            yield Problem(entity.id, ("webhooks", "incoming", name), "a goal needs `instructions`")


def diagnose(tx: Tx, entity: Declaration, now: float) -> Iterator[Reason]:
    sql = (
        "SELECT webhook, COUNT(*) AS count, MAX(error) AS error FROM deliveries"
        " WHERE entity = ? AND error IS NOT NULL GROUP BY webhook"
    )
    for row in tx.all(sql, entity.id) if "webhooks" in entity.merged else ():
        yield Reason(
            "webhook",
            f"Its webhook {row['webhook']} has undelivered events: {row['count']:,}. {row['error']}",
        )
