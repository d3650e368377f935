import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from entities.api.bodies import storable_json


@given(st.lists(st.sampled_from(["\\", "u", "d83d", "\ud83d", "\ude42", "é"])).map("".join))
def test_only_lone_surrogates_change(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(storable_json(json.dumps(text))) == expected


def test_many_escapes_take_little_memory():
    body = json.dumps("\ud83d\\" * 20_000).encode()
    tracemalloc.start()
    try:
        storable_json(body)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(body)
    finally:
        tracemalloc.stop()
