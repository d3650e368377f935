"""Crashes, lost answers and rival activations at every store write of a busy Entity."""

import json
import random
from collections import Counter

import pytest

from entities.base.events import decode
from entities.base.messages import AssistantMessage, Reply, ToolCall, ToolMessage, Usage, UserMessage
from entities.base.origin import OPERATOR, Origin
from entities.catalog import entities
from entities.store import approvals, inbox, log
from entities.tools.family import Family
from entities.tools.tool import Arguments, Commit, tool
from entities.turn import compaction
from tests.simulation.harness import FAULTS, Simulation, without_epoch_check

ACTOR = "entity/ada"
MESSAGES = [  # conversation, id, and the tools that the model calls for it, a list for each step
    ("a", "m1", [["pay", "look"]]),
    ("b", "m2", [["note"], ["pay"]]),
    ("a", "m3", []),
    ("b", "m4", [["launch", "note"]]),
    ("c", "m5", [["pay"], ["look"]]),
    ("a", "m6", [["look"]]),
]
CANCELLED = "m5"


class Of(Arguments):
    call: str


class World:
    """The tools and the model. Effects are recorded here, outside the store, where no rollback hides them."""

    def __init__(self):
        self.effects = Counter()
        self.bad_requests = []

        @tool(Of)
        async def pay(ctx, arguments):
            """Not safe to repeat."""
            self.effects[arguments.call] += 1
            await ctx.site.fleet.dawdle()
            return "paid"

        @tool(Of, gate=lambda ctx, arguments: "it is dangerous")
        async def launch(ctx, arguments):
            """Needs approval."""
            return await pay.run(ctx, arguments)

        @tool(Of, repeatable=True)
        async def look(ctx, arguments):
            """Safe to repeat."""
            return "seen " * 150

        @tool(Of, instant=True)
        async def note(ctx, arguments):
            """Its effect is in the store."""
            return Commit(lambda tx: str(tx.run("INSERT INTO notes VALUES (?)", arguments.call)))

        self.family = Family("For the simulation", [pay, launch, look, note])

    async def model(self, request):
        if request.system[0] == compaction.INSTRUCTIONS:
            return Reply(AssistantMessage("a summary"), Usage(), "simulated")
        asked = [call.id for message in request.messages for call in getattr(message, "calls", ())]
        answered = [message.call_id for message in request.messages if isinstance(message, ToolMessage)]
        if asked != answered or not isinstance(request.messages[0], UserMessage):
            self.bad_requests.append(request)
        text = " ".join(message.text for message in request.messages if isinstance(message, UserMessage))
        id = text.rpartition("do ")[2][:2]
        steps = next(steps for _, other, steps in MESSAGES if other == id)
        done = {call.partition("-")[2][0] for call in asked if call.startswith(id)}
        if "you are answering" in text.rpartition("[")[2] or len(done) >= len(steps):
            return Reply(AssistantMessage(f"answer to {id}"), Usage(), "simulated")
        keys = {name: f"{id}-{len(done)}-{name}" for name in steps[len(done)]}
        made = tuple(ToolCall(key, name, json.dumps({"call": key})) for name, key in keys.items())
        return Reply(AssistantMessage("", made), Usage(), "simulated")


def clients(simulation):
    def send(conversation, id):
        origin = Origin(OPERATOR, "operator", conversation)
        return lambda tx: inbox.enqueue(
            tx, ACTOR, id, "message", {"text": f"do {id}"}, origin, now=simulation.now
        )

    def approve(tx):
        if inbox.outcome(tx, ACTOR, OPERATOR, "m4").ended:
            return True
        for question in approvals.pending(tx, simulation.now):
            approvals.decide(tx, question.id, "approved", Origin(OPERATOR, "operator"), simulation.now)
        return False

    sends = [send(conversation, id) for conversation, id, _ in MESSAGES]
    cancel = lambda tx: inbox.cancel(tx, ACTOR, OPERATOR, CANCELLED)  # noqa: E731
    return [
        *sends[:5],
        sends[1],
        cancel,
        sends[5],
        approve,
    ]  # m2 is sent twice, as a client that retries would


async def simulate(folder, monkeypatch, seed, faults):
    """Return the simulation, and the guarantees that it broke."""
    world = World()
    monkeypatch.setattr("entities.capabilities.time.tools.current_time.FAMILY", world.family)
    monkeypatch.setattr("entities.store.outages.WAITS_SECONDS", [0] * 9)
    simulation = Simulation(folder, seed, world.model, faults)
    declaration = {
        "grants": ["current_time"],
        "runtime": {"sleep_after_seconds": 0},
        "cognition": {"max_context_tokens": 900},
    }
    with simulation.transaction() as tx:
        entities.put(tx, "ada", declaration, base_dir=folder, role="operator")
        tx.run("CREATE TABLE notes (call TEXT)")
    await simulation.run(clients(simulation))
    with simulation.transaction() as tx:
        return simulation, list(violations(tx, simulation, world))


def violations(tx, simulation, world):
    yield from simulation.stale_writes
    events = [decode(entry.body) for entry in log.read(tx, ACTOR, after=0, limit=10_000)]
    if [event.seq for event in events] != list(range(1, len(events) + 1)):
        yield "the log has a gap"
    for _, id, _ in MESSAGES:
        outcome = inbox.outcome(tx, ACTOR, OPERATOR, id)
        ends = [event for event in events if event.turn == id and event.type == "turn_ended"]
        answered = (outcome.status, outcome.reply) == ("done", f"answer to {id}")
        if not (answered or (id, outcome.status) == (CANCELLED, "cancelled")):
            yield f"{id} was lost: {outcome}"
        if len(ends) != 1 or sum(event.turn == id and event.type == "message" for event in events) > 1:
            yield f"{id} was not answered exactly once"
    results = [event for event in events if event.type == "tool_result"]
    made = Counter(call.id for event in events if event.type == "assistant" for call in event.calls)
    if made != Counter(result.call_id for result in results):
        yield "a call has no result, or two"
    for result in results:
        effects = world.effects[result.call_id] + tx.value(
            "SELECT COUNT(*) FROM notes WHERE call = ?", result.call_id
        )
        allowed = [1] if not result.is_error else [0, 1] if "unknown" in result.text else [0]
        if result.tool != "look" and effects not in allowed:
            yield f"{result.call_id} took effect {effects} times, and its result is {result.text!r}"
    if world.bad_requests:
        yield "the model was sent an invalid history"


async def test_a_run_with_no_faults_meets_every_kind_of_event(tmp_path, monkeypatch):
    simulation, broken = await simulate(tmp_path, monkeypatch, 1, {})
    assert broken == []
    with simulation.transaction() as tx:
        kinds = set(tx.column("SELECT type FROM events"))
    assert kinds >= {"tool_started", "tool_result", "approval_asked", "approval_decided", "compacted"}


async def test_the_same_seed_gives_the_same_run(tmp_path, monkeypatch):
    logs = []
    for _ in range(2):
        simulation, _ = await simulate(tmp_path, monkeypatch, 3, {9: "rival", 20: "crash after commit"})
        with simulation.transaction() as tx:
            logs.append(tx.all("SELECT seq, conversation, type FROM events ORDER BY seq"))
    assert logs[0] == logs[1]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_at_each_write(tmp_path, monkeypatch, fault):
    calm, _ = await simulate(tmp_path, monkeypatch, 1, {})
    for write in range(1, calm.writes + 1):
        _, broken = await simulate(tmp_path, monkeypatch, 1, {write: fault})
        assert broken == [], f"{fault} at write {write}"


async def test_many_faults_in_one_run(tmp_path, monkeypatch):
    for seed in range(60):
        dice = random.Random(seed)
        # Three crashes with no progress between would rightly set a message aside, so they are spaced out.
        faults = {start + dice.randrange(5): dice.choice(FAULTS) for start in range(1, 70, 9)}
        _, broken = await simulate(tmp_path, monkeypatch, seed, faults)
        assert broken == [], f"seed {seed}"


async def test_it_fails_without_the_epoch_check(tmp_path, monkeypatch):
    monkeypatch.setattr("entities.store.actors.fence", without_epoch_check)
    broken = []
    for write in range(2, 20):
        try:
            broken += (await simulate(tmp_path, monkeypatch, 1, {write: "rival"}))[1]
        except (KeyError, AssertionError, ExceptionGroup):
            broken.append("the log no longer makes sense to its reader")
    assert any("wrote in epoch" in violation for violation in broken)
    assert any("exactly once" in violation or "took effect" in violation for violation in broken)
