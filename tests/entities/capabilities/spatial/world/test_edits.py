import math
from contextlib import nullcontext, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from entities.base.errors import UserError
from entities.capabilities.spatial.world import edits, limits, rows, viewers
from entities.capabilities.spatial.world.parts import Document
from entities.capabilities.spatial.world.views import View
from entities.store.connecting import connect
from tests.support.world import create

ID = st.sampled_from("abcd")
OPERATION = st.one_of(
    st.builds(create, ID, parent=st.none() | ID, physics=st.sampled_from([None, {}])),
    st.builds(create, ID, physics=st.just({})),
    st.builds(lambda id: {"op": "entity.delete", "id": id}, ID),
    st.builds(
        lambda id, parent: {"op": "entity.patch", "id": id, "patch": {"parent": parent}}, ID, st.none() | ID
    ),
    st.builds(
        lambda a, b: {"op": "joint.create", "joint": {"id": a + b, "type": "ball", "a": a, "b": b}}, ID, ID
    ),
)


@pytest.fixture
def tx(site):
    store = connect(site.home.root, None)
    with store.transaction(write=True) as tx:
        tx.run("INSERT INTO entities (id, name, source, base_dir) VALUES ('ada', 'Ada', 'api', '.')")
        yield tx
    store.disconnect()


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.sampled_from(["undo", "redo"]) | st.lists(OPERATION, min_size=1, max_size=3), max_size=25))
def test_any_history_is_a_line_of_valid_worlds(tx, steps):
    for table in ("worlds", "world_parts", "world_steps"):
        tx.run(f"DELETE FROM {table}")
    line, at = [{}], 0
    for step in steps:
        if isinstance(step, str):
            wanted = at + (-1 if step == "undo" else 1)
            with nullcontext() if 0 <= wanted < len(line) else pytest.raises(UserError):
                edits.retrace(tx, View("ada", sees_all=True), back=step == "undo")
                at = wanted
        else:
            with suppress(UserError):
                edits.apply(tx, View("ada", sees_all=True), step)
                if (parts := rows.load(tx, View("ada", sees_all=True)).parts) != line[at]:
                    line[(at := at + 1) :] = [parts]
        scene = rows.load(tx, View("ada", sees_all=True))
        assert scene.parts == line[at]
        scene.check()
        Document.model_validate(scene.document())


def test_history_and_events_are_bounded(tx):
    for number in range(limits.UNDO_STEPS + 3):
        edits.apply(tx, View("ada", sees_all=True), [create(f"e{number}")])
    for _ in range(limits.UNDO_STEPS):
        edits.retrace(tx, View("ada", sees_all=True), back=True)
    with pytest.raises(UserError, match="nothing to undo"):
        edits.retrace(tx, View("ada", sees_all=True), back=True)
    assert len(rows.load(tx, View("ada", sees_all=True)).all("entities")) == 3
    for number in range(limits.EVENTS + 2):
        rows.record(tx, "ada", "", {"number": number})
    assert [event["number"] for event in rows.events(tx, View("ada", sees_all=True), 0)] == list(
        range(2, limits.EVENTS + 2)
    )


def several(count, **part):
    return [{"id": f"p{n}", **part} for n in range(count)]


def chain(parents):
    return [{"id": "p0"}, *({"id": f"p{n + 1}", "parent": f"p{n}"} for n in range(parents))]


PAIR = several(2, physics={})
WORLDS = {
    "entities": lambda n: {"entities": several(n)},
    "joints": lambda n: {"entities": PAIR, "joints": several(n, type="ball", a="p0", b="p1")},
    "lights": lambda n: {"entities": several(n, kind="light")},
    "panels": lambda n: {"entities": several(n, panel={"content": "x"})},
    "programs": lambda n: {"programs": several(n, source="x")},
    "levels of parents": lambda n: {"entities": chain(n)},
    "metres from the origin": lambda n: {"entities": several(1, transform={"position": [0, 0, -n]})},
    "vertices of a mesh or line": lambda n: {
        "entities": several(1, geometry={"shape": "line", "vertices": [0] * 3 * n})
    },
    "instances of a shape": lambda n: {"entities": several(1, geometry={"instances": [{}] * n})},
    "characters in a panel": lambda n: {"entities": several(1, panel={"content": "é" * n})},
    "bytes of a program's source": lambda n: {"programs": several(1, source="é" + "x" * (n - 2))},
    "bytes of a program's state or params": lambda n: {
        "programs": several(1, source="x", state={"": "x" * (n - len('{"":""}'))})
    },
}


def test_a_world_can_reach_each_stated_limit_and_not_pass_it(tx):
    for what, world in WORLDS.items():
        most = limits.STATED[what]
        edits.replace(tx, View("ada", sees_all=True), Document.model_validate({"entities": []} | world(most)))
        with pytest.raises((UserError, ValidationError)):
            edits.replace(
                tx, View("ada", sees_all=True), Document.model_validate({"entities": []} | world(most + 1))
            )

    edits.replace(
        tx, View("ada", sees_all=True), Document.model_validate(WORLDS["entities"](limits.ENTITIES))
    )
    with pytest.raises(UserError, match="512 entities at most"):
        edits.apply(tx, View("ada", sees_all=True), [create("more")])

    for number in range(limits.VIEWERS):
        viewers.join(tx, "ada", f"v{number}", "guest", False, 0)
    with pytest.raises(UserError, match="16 viewers"):
        viewers.join(tx, "ada", "more", "guest", False, 0)
    viewers.join(tx, "ada", "own", "operator", True, 0)
    assert viewers.present(tx, "ada", 0)[0].id == "own"


def test_a_child_is_found_through_its_parents_transform(tx):
    turned = {"position": [0, 0, 5], "rotation": [math.pi / 2, math.pi / 2, 0], "scale": 2}
    edits.apply(
        tx,
        View("ada"),
        [create("arm", kind="group", transform=turned), create("hand", [1, 0, 0], parent="arm")],
    )
    scene = rows.load(tx, View("ada", sees_all=True))
    assert scene.whereabouts(scene.get("entities", "hand")) == pytest.approx([0, 2, 5])
