from hypothesis import given
from hypothesis import strategies as st

from surfaces.console.declarations import from_text, to_text

TEXT = st.text(st.sampled_from(" \n\r\t:#-'\"<~0.1e\x85\xa0\u2028\ufeff😀")) | st.sampled_from(
    ["null", "true", "no", "1.10", "007", "1e3", "<<"]
)
VALUES = st.recursive(
    TEXT | st.booleans() | st.integers(-(10**18), 10**18),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab 1:", max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(VALUES)
def test_saving_the_editors_text_unchanged_changes_nothing(value):
    assert from_text(to_text({"key": value})) == {"key": value}
