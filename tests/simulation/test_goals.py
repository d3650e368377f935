"""Crashes, lost answers and rival activations at every store write of a coder with three goals."""

import json
import random
import re
from collections import Counter

import pytest

from entities.base.events import decode
from entities.base.messages import AssistantMessage, Reply, ToolCall, ToolMessage, Usage
from entities.base.origin import OPERATOR, Origin
from entities.capabilities.execution.interface import Outcome
from entities.capabilities.goals import orders, rows, wording
from entities.capabilities.goals.folder import Folder
from entities.capabilities.goals.record import ACTIVE, Goal
from entities.catalog import entities
from entities.store import approvals, log
from entities.tools.family import Family
from entities.tools.tool import Arguments, tool
from tests.simulation.harness import FAULTS, Simulation, without_epoch_check

HONEST, CANCELLED, BOASTING = (letter * 32 for letter in "abc")


class Line(Arguments):
    command: str


class World:
    """The workspace, its one tool, and the model. Effects are recorded here, where no rollback hides them."""

    def __init__(self):
        self.files = {}
        self.effects = Counter()

        @tool(Line, gate=lambda ctx, line: "it is dangerous" if line.command == "fix" else None)
        async def run_command(ctx, line):
            """`fix` changes a source, and `test` passes once it has."""
            self.effects[ctx.call_key] += 1
            if line.command == "fix":
                self.files["parser"] = "fixed"
            await ctx.site.fleet.dawdle()
            return {"exit_code": int(line.command == "test" and "parser" not in self.files)}

        self.family = Family("For the simulation", [run_command])

    async def root(self):
        return "/workspace"

    async def run(self, command):
        return Outcome(0, "", "")

    async def fingerprint(self, skip):
        return dict(self.files)

    async def read(self, path, max_bytes=None):
        return self.files.get(path, "").encode()

    async def write(self, path, data, expect=None):
        return True

    async def model(self, request):
        id, mode = re.search(r"Goal (\w+), phase \d+\. Mode: (\w+)", request.messages[0].text).groups()
        last = request.messages[-1]
        passed = isinstance(last, ToolMessage) and re.match(r'\[(e\d+)\]\n{"exit_code": 0', last.text)
        tested = passed and "test" in request.messages[-2].calls[0].arguments
        if isinstance(last, ToolMessage) and last.name == "code_task_checkpoint":  # it was refused
            name, arguments = "end_turn", {}
        elif id == BOASTING or tested:
            cited = passed[1] if passed else "e1"
            name, arguments = (
                "code_task_checkpoint",
                {"status": "complete", "summary": "Done", "evidence": cited},
            )
        elif id == CANCELLED:
            name, arguments = "run_command", {"command": f"potter {len(request.messages)}"}
        else:
            name, arguments = "run_command", {"command": "test" if self.files or mode == "verify" else "fix"}
        call = ToolCall(f"c{len(request.messages)}", name, json.dumps(arguments))
        return Reply(AssistantMessage("", (call,)), Usage(1, 1), "simulated")


def clients(simulation):
    def start(id):
        goal = Goal(
            task_id=id,
            entity="ada",
            origin=Origin(OPERATOR, "operator"),
            objective=id,
            success_criteria="It works.",
            check_command="test",
            task_record=f"code_tasks/{id}.md",
            remaining_seconds=10**6,
            created_at=simulation.now,
            updated_at=simulation.now,
        )
        return lambda tx: orders.start(tx, goal, simulation.now)

    def attend(tx):
        """Approve what is asked, cancel the second goal in mid-work, and let time pass until all have stopped."""
        simulation.now += 0.2
        for question in approvals.pending(tx, simulation.now):
            approvals.decide(tx, question.id, "approved", Origin(OPERATOR, "operator"), simulation.now)
        if (goal := rows.load(tx, "ada", CANCELLED)).sequence:
            orders.cancel(tx, goal, simulation.now)
        return not tx.one("SELECT 1 FROM inbox WHERE due_at IS NOT NULL")

    return [start(HONEST), start(CANCELLED), start(BOASTING), attend]


async def simulate(folder, monkeypatch, seed, faults):
    """Return the simulation, and the guarantees that it broke."""

    async def in_this_thread(work, *arguments):
        await simulation.dawdle()
        return work(*arguments)

    world = World()
    monkeypatch.setattr("entities.capabilities.execution.tools.shell.FAMILY", world.family)
    for module in ("sources", "coder", "surroundings"):
        monkeypatch.setattr(f"entities.capabilities.goals.{module}.execution", lambda ctx: world)
    monkeypatch.setattr("entities.store.outages.WAITS_SECONDS", [0] * 9)
    monkeypatch.setattr("asyncio.to_thread", in_this_thread)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    simulation = Simulation(folder, seed, world.model, faults)
    with simulation.transaction() as tx:
        declaration = {"grants": ["shell", "code_task"], "runtime": {"sleep_after_seconds": 0}}
        entities.put(tx, "ada", declaration, base_dir=folder, role="operator")
    await simulation.run(clients(simulation))
    with simulation.transaction() as tx:
        return simulation, list(violations(tx, simulation, world))


def violations(tx, simulation, world):
    yield from simulation.stale_writes
    steps, told = (
        [decode(entry.body) for entry in log.read(tx, actor, after=0, limit=10_000)]
        for actor in ("coder/ada", "entity/ada")
    )
    if any(count > 1 for count in world.effects.values()):
        yield "a call ran twice"
    order = [event.turn.split("/")[1] for event in steps if event.turn.startswith("goal/")]
    if order != sorted(order):
        yield "goals overlapped, or ran out of order"
    for id, status in ((HONEST, "complete"), (CANCELLED, "cancelled"), (BOASTING, "paused")):
        goal, own = rows.load(tx, "ada", id), [event for event in steps if id in event.turn]
        if goal.status != status or rows.headings(tx, "ada", ACTIVE):
            yield f"{id} is {goal.status}: {goal.reason}"
        if Folder(simulation.site.home, "ada").read(id) != goal:
            yield f"the file of {id} differs from the store"
        if sum(event.text.startswith(f"Goal {id} is ") for event in told) != 1:
            yield f"{id} was not reported exactly once"
        receipts = rows.receipts(tx, goal, 0, 1000)
        shown = [
            event.text.split()[0] for event in own if event.type == "tool_result" and event.text[0] == "["
        ]
        if id == CANCELLED and receipts[-1].result == wording.STOPPED:
            shown.append(f"[{receipts[-1].id}]")
        if [f"[{receipt.id}]" for receipt in receipts] != shown or len(receipts) != goal.sequence:
            yield f"the receipts of {id} are not its results"
        if goal.usage.input_tokens != sum(
            event.usage.input_tokens for event in own if event.type == "assistant"
        ):
            yield f"the tokens of {id} were miscounted"
        last = {
            receipt.by_populace for receipt in receipts if receipt.phase == goal.phase and receipt.evidence
        }
        if goal.status == "complete" and not (world.files and last == {True, False}):
            yield f"{id} is complete without a check and a verification"


async def test_a_run_with_no_faults(tmp_path, monkeypatch):
    simulation, broken = await simulate(tmp_path, monkeypatch, 1, {})
    assert broken == []
    with simulation.transaction() as tx:
        assert [entry.outcome for entry in rows.load(tx, "ada", HONEST).phase_log] == ["claimed", "complete"]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_at_each_write(tmp_path, monkeypatch, fault):
    """Each write meets one kind of fault, and its three neighbours the others."""
    calm, _ = await simulate(tmp_path / "calm", monkeypatch, 1, {})
    for write in range(1 + FAULTS.index(fault), calm.writes + 1, len(FAULTS)):
        _, broken = await simulate(tmp_path / str(write), monkeypatch, 1, {write: fault})
        assert broken == [], f"{fault} at write {write}"


async def test_many_faults_in_one_run(tmp_path, monkeypatch):
    for seed in range(12):
        dice = random.Random(seed)
        faults = {start + dice.randrange(6): dice.choice(FAULTS) for start in range(1, 160, 14)}
        _, broken = await simulate(tmp_path / str(seed), monkeypatch, seed, faults)
        assert broken == [], f"seed {seed}"


async def test_it_fails_without_the_epoch_check(tmp_path, monkeypatch):
    monkeypatch.setattr("entities.store.actors.fence", without_epoch_check)
    _, broken = await simulate(tmp_path, monkeypatch, 1, {3: "rival"})
    assert any("wrote in epoch" in violation for violation in broken)
