import json

from hypothesis import given
from hypothesis import strategies as st

from entities.api.bodies import storable_json


@given(st.lists(st.sampled_from(["\\", "u", "d83d", "\ud83d", "\ude42", "é"])).map("".join))
def test_only_lone_surrogates_change(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(storable_json(json.dumps(text))) == expected
