"""A run goes with whoever started it, and with the conversation that carries it on."""

import json

from entities.capabilities.ambient.runs import Runs
from entities.interface import Origin, Selection, Tx


def erase(tx: Tx, it: Selection) -> None:
    runs = Runs(tx, it.entity, it.now)
    for row in tx.all("SELECT owner, body FROM ambient_runs WHERE entity = ?", it.entity):
        if (run := runs.of(row["owner"])) is None:
            continue
        sql = "SELECT origin FROM inbox WHERE actor = ? AND owner = ? AND id = ?"
        carriers = map(json.loads, tx.column(sql, runs.actor, row["owner"], run.next_item or ""))
        is_old = run.next_item is None and run.ended_at < it.before
        if is_old or it.covers(run.origin) or any(it.covers(Origin(**each)) for each in carriers):
            runs.end(run, "It was erased.")
            tx.run("DELETE FROM ambient_runs WHERE entity = ? AND owner = ?", it.entity, row["owner"])
