from difflib import unified_diff
from unittest.mock import patch as patched

from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.execution import line_diff
from entities.capabilities.execution.tools.files import patch

files = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d\n"]), max_size=25)


@given(files, files, st.integers(0, 3))
def test_it_is_difflibs_diff(old, new, context):
    assert list(line_diff.hunks(old, new, context, "\n")) == list(unified_diff(old, new, n=context))[2:]


@given(files.filter(bool), files.filter(bool), st.integers(0, 200))
def test_out_of_steps_it_still_applies(old, new, steps):
    with patched.object(line_diff, "MAX_STEPS", steps):
        diff = "".join(line_diff.hunks(old, new, 3, "\n"))
    before, after = "".join(old).encode(), "".join(new).encode()
    assert (patch.apply(before, f"--- a/f\n+++ b/f\n{diff}") if diff else before) == after


def test_out_of_steps_only_the_ends_are_matched(monkeypatch):
    monkeypatch.setattr(line_diff, "MAX_STEPS", 0)
    assert list(line_diff.hunks("a1b2c", "a3b4c", 0)) == [
        "@@ -2,3 +2,3 @@",
        "-1",
        "-b",
        "-2",
        "+3",
        "+b",
        "+4",
    ]
