"""The same faults at every write of a shared host, where a crash takes all of its residents."""

import random

import pytest

from entities.base.origin import OPERATOR, Origin
from entities.catalog import entities
from entities.store import inbox
from tests.simulation.harness import FAULTS, Simulation, without_epoch_check
from tests.simulation.test_turns import World, clients, violations

NEIGHBOURS = ("bob", "cleo")


async def simulate(folder, monkeypatch, seed, faults):
    world = World()
    monkeypatch.setattr("entities.capabilities.time.tools.current_time.FAMILY", world.family)
    monkeypatch.setattr("entities.store.outages.WAITS_SECONDS", [0] * 9)
    simulation = Simulation(folder, seed, world.model, faults, shared=True)
    declaration = {
        "grants": ["current_time"],
        "runtime": {"sleep_after_seconds": 0, "isolation": "shared"},
        "cognition": {"max_context_tokens": 900},
    }
    with simulation.transaction() as tx:
        for id in ("ada", *NEIGHBOURS):
            entities.put(tx, id, declaration, base_dir=folder, role="operator")
        tx.run("CREATE TABLE notes (call TEXT)")

    def send(id):
        origin, body = Origin(OPERATOR, "operator"), {"text": "do m6"}
        return lambda tx: inbox.enqueue(tx, f"entity/{id}", "m6", "message", body, origin, now=simulation.now)

    first, *rest = clients(simulation)
    await simulation.run([first, *map(send, NEIGHBOURS), *rest])
    with simulation.transaction() as tx:
        broken = list(violations(tx, simulation, world))
        for id in NEIGHBOURS:
            kinds = tx.column(
                "SELECT type FROM events WHERE entity = ? AND type <> 'briefing' ORDER BY seq", id
            )
            if kinds != ["message", "assistant", "tool_result", "assistant", "turn_ended"]:
                broken.append(f"{id} has the events {kinds}")
            if (outcome := inbox.outcome(tx, f"entity/{id}", OPERATOR, "m6")).reply != "answer to m6":
                broken.append(f"{id}'s message was lost: {outcome}")
    return simulation, broken


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_at_each_write_of_a_host(tmp_path, monkeypatch, fault):
    calm, _ = await simulate(tmp_path, monkeypatch, 1, {})
    assert [process.name for process in calm.processes] == ["host/head/0"]
    for write in range(1, calm.writes + 1):
        _, broken = await simulate(tmp_path, monkeypatch, 1, {write: fault})
        assert broken == [], f"{fault} at write {write}"


async def test_many_faults_among_neighbours(tmp_path, monkeypatch):
    moved_out = 0
    for seed in range(30):
        dice = random.Random(seed)
        faults = {start + dice.randrange(5): dice.choice(FAULTS) for start in range(1, 90, 9)}
        simulation, broken = await simulate(tmp_path, monkeypatch, seed, faults)
        assert broken == [], f"seed {seed}"
        moved_out += any(process.name.startswith("entity/") for process in simulation.processes)
    assert moved_out


async def test_it_fails_without_the_epoch_check(tmp_path, monkeypatch):
    monkeypatch.setattr("entities.store.actors.fence", without_epoch_check)
    broken = []
    for write in range(4, 16):
        try:
            broken += (await simulate(tmp_path, monkeypatch, 1, {write: "rival"}))[1]
        except (KeyError, AssertionError, ExceptionGroup):
            continue
    assert any("wrote in epoch" in violation for violation in broken)
