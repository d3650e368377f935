import math
from contextlib import nullcontext, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from entities.errors import UserError
from entities.store.database import connect
from entities.world import edits, limits, rows
from entities.world.parts import Document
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
                edits.retrace(tx, "ada", back=step == "undo")
                at = wanted
        else:
            with suppress(UserError):
                edits.apply(tx, "ada", step)
                if (parts := rows.load(tx, "ada").parts) != line[at]:
                    line[(at := at + 1) :] = [parts]
        scene = rows.load(tx, "ada")
        assert scene.parts == line[at]
        scene.check()
        Document.model_validate(scene.document())


def test_history_and_events_are_bounded(tx):
    for number in range(limits.UNDO_STEPS + 3):
        edits.apply(tx, "ada", [create(f"e{number}")])
    for _ in range(limits.UNDO_STEPS):
        edits.retrace(tx, "ada", back=True)
    with pytest.raises(UserError, match="nothing to undo"):
        edits.retrace(tx, "ada", back=True)
    assert len(rows.load(tx, "ada").all("entities")) == 3
    for number in range(limits.EVENTS + 2):
        rows.record(tx, "ada", {"number": number})
    assert [event["number"] for event in rows.events(tx, "ada", 0)] == list(range(2, limits.EVENTS + 2))


def test_a_child_is_found_through_its_parents_transform(tx):
    turned = {"position": [0, 0, 5], "rotation": [math.pi / 2, math.pi / 2, 0], "scale": 2}
    edits.apply(
        tx, "ada", [create("arm", kind="group", transform=turned), create("hand", [1, 0, 0], parent="arm")]
    )
    scene = rows.load(tx, "ada")
    assert scene.whereabouts(scene.get("entities", "hand")) == pytest.approx([0, 2, 5])
