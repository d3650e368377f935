import asyncio
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.scripted import Step
from entities.catalog.files import load
from entities.runtime.placement import BYTES_PER_PLACE, NO_LABELS, SPARE_CONNECTIONS, Node, Plan, as_labels
from entities.runtime.supervisor import MOVE_SECONDS
from populace.testing import eventually

GPU = as_labels({"gpu": "yes"})


def node(id, places=10, **fields):
    return Node(id, f"ip-{id}", places * BYTES_PER_PLACE, **fields)


def fill(plan, count, labels=NO_LABELS):
    placed = [plan.place(f"entity/{number}", labels) for number in range(count)]
    return Counter(chosen and chosen.id for chosen in placed)


def test_entities_spread_in_proportion_to_memory():
    assert fill(Plan([node("a", 10), node("b", 30)]), 20) == {"a": 5, "b": 15}


def test_a_head_without_cpus_works_only_when_it_is_alone():
    head = node("head", head=True, has_cpus=False)
    assert fill(Plan([head, node("a", 2)]), 3) == {"a": 2, None: 1}
    assert fill(Plan([head]), 3) == {"head": 3}


def test_memory_that_others_hold_is_left_to_them():
    assert fill(Plan([node("a", 10, taken=8 * BYTES_PER_PLACE)]), 3) == {"a": 2, None: 1}


def test_the_default_keeps_within_the_connections_of_the_store():
    nodes, connections = [node("a", 100), node("b", 100)], SPARE_CONNECTIONS + 2 + 6
    assert fill(Plan(nodes, None, connections), 7) == {"a": 3, "b": 3, None: 1}
    assert fill(Plan(nodes, 4, connections), 8) == {"a": 4, "b": 4}  # as behind a pooler


@given(
    st.lists(st.tuples(st.integers(1, 6), st.booleans(), st.booleans()), max_size=4),
    st.none() | st.integers(1, 9),
    st.lists(st.sampled_from([NO_LABELS, GPU]), max_size=40),
)
def test_no_node_is_overfilled_and_nobody_waits_while_one_that_fits_has_room(shapes, max_awake, wanted):
    nodes = [
        node(str(number), places, draining=draining, labels=GPU if gpu else NO_LABELS)
        for number, (places, draining, gpu) in enumerate(shapes)
    ]
    plan, counts = Plan(nodes, max_awake), Counter()
    for labels in wanted:
        with_room = [
            one
            for one in nodes
            if not one.draining
            and labels <= one.labels
            and counts[one] < (max_awake or one.memory // BYTES_PER_PLACE)
        ]
        chosen = plan.place("entity/x", labels)
        assert chosen in (with_room or [None])
        counts[chosen] += 1
    assert all(counts[one] * plan.memory_of_a_place(one) <= one.memory for one in nodes)


@pytest.fixture
def settle(stage, tmp_path):
    async def settle(runtime):
        (tmp_path / "default.yaml").write_text(f"runtime: {runtime}")
        await stage.api("POST", "/api/apply", load([tmp_path / "default.yaml"], tmp_path).model_dump())

    return settle


def awake(stage):
    placed = stage.fleet.placed
    return {name.partition("/")[2]: placed[name] for name in stage.fleet.live if name.startswith("entity/")}


async def test_max_awake_is_per_node(stage, settle):
    stage.fleet.nodes.append(node("b"))
    await settle("{max_awake: 2}")
    for id in "vwxyz":
        await stage.declare(id)
        await stage.send(to=id)
    assert Counter(awake(stage).values()) == {"head": 2, "b": 2}


@pytest.mark.on_both_stores
async def test_an_entity_that_no_node_fits_waits_without_a_place_until_one_joins(stage, settle):
    await settle("{max_awake: 1}")
    await stage.declare("picky", runtime={"node_labels": {"gpu": "yes"}})
    await stage.declare("easy")
    message = await stage.send(to="picky", wait=0)
    await stage.send(to="easy")
    stage.skip(200)
    await eventually(lambda: Counter(stage.fleet.asked_for) == {NO_LABELS: 1, GPU: 1})
    assert awake(stage) == {"easy": "head"}
    assert "entity/picky" not in stage.fleet.placed

    stage.fleet.nodes.append(node("b", labels=GPU))
    assert (await stage.outcome(message, "picky"))["status"] == "done"
    assert awake(stage) == {"easy": "head", "picky": "b"}
    await eventually(lambda: stage.fleet.asked_for == [])


async def test_room_is_made_on_a_node_that_fits(stage, settle):
    stage.fleet.nodes.append(node("b", labels=GPU))
    await settle("{max_awake: 1}")
    for id, labels in (("x", {"gpu": "yes"}), ("y", {}), ("z", {"gpu": "yes"})):
        await stage.declare(id, runtime={"node_labels": labels})
    for id in "xyxz":  # y has been idle the longest
        await stage.send(to=id)
    assert awake(stage) == {"y": "head", "z": "b"}


async def test_labels_from_the_defaults_move_an_entity_that_is_awake(stage, settle):
    await stage.declare()
    await stage.send()
    stage.fleet.nodes.append(node("b", labels=GPU))
    await settle("{node_labels: {gpu: 'yes'}}")
    await eventually(lambda: not awake(stage))
    await stage.send()
    assert awake(stage) == {"ada": "b"}


async def test_a_step_that_outlasts_the_draining_of_its_node_goes_on_elsewhere(stage):
    stage.fleet.nodes.append(node("b"))
    await stage.declare()
    stage.will(Step(text="never finished", hold=asyncio.Event()))
    message = await stage.send("hello", wait=0)
    await eventually(lambda: stage.model.requests)
    assert awake(stage) == {"ada": "b"}
    stage.fleet.nodes[1] = replace(stage.fleet.nodes[1], draining=True)

    def moved():
        stage.skip(MOVE_SECONDS / 20)
        return awake(stage) == {"ada": "head"}

    await eventually(moved)
    assert (await stage.outcome(message))["reply"] == "heard: hello"


@pytest.mark.on_both_stores
async def test_bridges_come_and_go_with_the_nodes(stage, settle):
    def bridges(*ids):
        live = {name: stage.fleet.placed[name] for name in stage.fleet.live if name.startswith("surface/")}
        return live == {f"surface/bridge/{id}": id for id in ids}

    stage.fleet.nodes += [node("b"), node("c")]
    await settle("{bridges: every_node}")
    await eventually(lambda: bridges("head", "b", "c"))
    stage.fleet.nodes[1:] = [node("c", draining=True), node("d")]
    await eventually(lambda: bridges("head", "d"))
    await settle("{bridges: head}")
    await eventually(lambda: bridges("head"))


async def test_draining_lets_a_step_finish_and_keeps_what_is_queued(stage):
    await stage.declare()
    hold = asyncio.Event()
    stage.will(Step(text="finished in time", hold=hold))
    await stage.send("first", wait=0)
    await eventually(lambda: stage.model.requests)
    draining = asyncio.ensure_future(stage.fleet.live["supervisor"].drain(60))
    await stage.send("second", wait=0)
    hold.set()
    await draining
    assert list(stage.fleet.live) == ["supervisor"]
    rows = await stage.site.store.read(lambda tx: tx.all("SELECT status, crashes FROM inbox ORDER BY number"))
    assert [(row["status"], row["crashes"]) for row in rows] == [("done", 0), ("queued", 0)]
