"""Whether a model call may start. Admission and reservation are one transaction, so racing calls can't overshoot."""

from dataclasses import dataclass

from entities.capabilities.budget import ledger
from entities.capabilities.budget.limits import Limit, limits_of
from entities.capabilities.budget.settings import Budget
from entities.interface import Row, Tx, Usage

MIN_REPLY_TOKENS = 128
"""With room for less than this, a call is not worth making."""

_ALIVE = "EXISTS (SELECT 1 FROM actors a WHERE a.name = c.actor AND a.epoch = c.epoch AND a.awake = 1)"


@dataclass(frozen=True, slots=True)
class Claim:
    """One attempt at a call."""

    id: str
    entity: str
    background: bool
    server: str
    account: str
    model: str
    prompt_tokens: int
    reply_tokens: int
    """The most it would like."""
    fixed: bool = False
    """The request is written already, so its reply can't be shortened."""
    person: str = ""
    prompt_usd: float | None = None
    usd_per_reply_token: float = 0.0

    def cost(self, unit: str) -> tuple[float, float]:
        """Of the prompt, and of each token of the reply."""
        return (
            (self.prompt_usd or 0.0, self.usd_per_reply_token) if unit == "usd" else (self.prompt_tokens, 1)
        )


@dataclass(frozen=True, slots=True)
class Admitted:
    reply_tokens: int


@dataclass(frozen=True, slots=True)
class Wait:
    in_queue: bool = False
    """For a place at the server, as opposed to a cooldown, or to others' reservations."""


Verdict = Admitted | Wait | Limit
"""A `Limit` is the one that has no room for it today."""


def is_worth_a_write(tx: Tx, claim: Claim, budget: Budget, standing: Wait, now: float) -> bool:
    """A waiting call polls with this, which takes no lock."""
    orphans = tx.one(f"SELECT 1 FROM model_calls c WHERE NOT {_ALIVE} LIMIT 1")
    return orphans is not None or _judge(tx, claim, budget, now) != standing


def admit(tx: Tx, claim: Claim, budget: Budget, actor: str, epoch: int, now: float) -> Verdict:
    tx.lock(ledger.LOCK)
    for orphan in tx.all(f"SELECT * FROM model_calls c WHERE NOT {_ALIVE}"):
        _close(tx, orphan, billed=True)
    verdict = _judge(tx, claim, budget, now)
    if not (isinstance(verdict, Admitted) or verdict == Wait(in_queue=True)):
        tx.run("DELETE FROM model_calls WHERE id = ?", claim.id)
        return verdict
    prompt, reply, usd = 0, 0, None
    if isinstance(verdict, Admitted) and budget.caps_spend:
        prompt, reply = claim.prompt_tokens, verdict.reply_tokens
        usd = None if claim.prompt_usd is None else claim.prompt_usd + reply * claim.usd_per_reply_token
    tx.run(
        "INSERT INTO model_calls (id, actor, epoch, spender, day, server, model, background, running, "
        "input_tokens, output_tokens, usd, person) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET day = excluded.day, running = excluded.running, usd = excluded.usd, "
        "input_tokens = excluded.input_tokens, output_tokens = excluded.output_tokens",
        *(claim.id, actor, epoch, claim.entity, ledger.day_of(now), claim.server, claim.model),
        *(int(claim.background), int(isinstance(verdict, Admitted)), prompt, reply, usd, claim.person),
    )
    return verdict


def settle(tx: Tx, id: str, usage: Usage, usd: float | None) -> None:
    """Replace the reservation with what the call cost. It counts on the day that it was admitted."""
    tx.lock(ledger.LOCK)
    if row := tx.one("DELETE FROM model_calls WHERE id = ? RETURNING spender, day, model, person", id):
        ledger.charge(tx, ledger.Key.of(row, "spender"), usage, usd)


def abandon(tx: Tx, id: str, *, billed: bool) -> None:
    """End an attempt that reported no usage. One that may have been billed is charged all it reserved."""
    tx.lock(ledger.LOCK)
    if row := tx.one("SELECT * FROM model_calls WHERE id = ?", id):
        _close(tx, row, billed)


def cool_down(tx: Tx, account: str, until: float, now: float) -> None:
    tx.lock(ledger.LOCK)
    tx.run("DELETE FROM model_cooldowns WHERE until < ? OR (account = ? AND until < ?)", now, account, until)
    tx.run("INSERT INTO model_cooldowns VALUES (?, ?) ON CONFLICT DO NOTHING", account, until)


def _close(tx: Tx, call: Row, billed: bool) -> None:
    tx.run("DELETE FROM model_calls WHERE id = ?", call["id"])
    if billed and call["input_tokens"]:
        usage = Usage(call["input_tokens"], call["output_tokens"])
        ledger.charge(tx, ledger.Key.of(call, "spender"), usage, call["usd"])


def _judge(tx: Tx, claim: Claim, budget: Budget, now: float) -> Verdict:
    day = ledger.day_of(now)
    limits = limits_of(tx, claim.entity, budget, day)
    reply = claim.reply_tokens
    least = reply if claim.fixed else min(reply, MIN_REPLY_TOKENS)
    for limit in limits:
        prompt, each = claim.cost(limit.unit)
        left = max(limit.allowed - limit.spent, 0) - prompt
        if left < least * each:
            return limit
        if each:  # half, so that neither one call nor one crash takes the rest of the day
            reply = int(min(reply, max(least, left / each / 2)))
    for limit in limits:
        prompt, each = claim.cost(limit.unit)
        reserved, needed = _reserved(tx, limit, day), prompt + reply * each
        if reserved and needed and limit.spent + reserved + needed > limit.allowed:
            return Wait()
    if tx.one("SELECT 1 FROM model_cooldowns WHERE account = ? AND until > ?", claim.account, now):
        return Wait()
    if (cap := budget.fleet.max_concurrent_calls) and _ahead_of(tx, claim) >= cap:
        return Wait(in_queue=True)
    return Admitted(reply)


def _reserved(tx: Tx, limit: Limit, day: int) -> float:
    amount = "usd" if limit.unit == "usd" else "input_tokens + output_tokens"
    sql = f"SELECT SUM({amount}) FROM model_calls WHERE day = ?"
    total = tx.value(f"{sql} AND spender = ?", day, limit.entity) if limit.entity else tx.value(sql, day)
    return float(total or 0)


def _ahead_of(tx: Tx, claim: Claim) -> int:
    """The calls that run, and those that queue before this one: people first, then in order of arrival."""
    number = tx.value("SELECT number FROM model_calls WHERE id = ?", claim.id) or 2**62
    sql = (
        "SELECT COUNT(*) FROM model_calls WHERE server = ? AND (running = 1 OR (background, number) < (?, ?))"
    )
    return int(tx.value(sql, claim.server, int(claim.background), number))
