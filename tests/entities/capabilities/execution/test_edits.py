import difflib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from entities.base.errors import ToolError
from entities.capabilities.execution.tools.files.edit import replace
from entities.capabilities.execution.tools.files.patch import apply
from tests.support.fuzzing import spliced

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"0\na\r\nb\r\n\xff", "a\nb", "x\ny\nz", b"0\nx\r\ny\r\nz\r\n\xff"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\nb\r\nc\nd", "a\nb\nc\nd", "a\nb\nX\nd", b"a\nb\r\nX\nd"),
        (BOM + b"a\r\nb", "b", "b\nc", BOM + b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a.*b", ".*", r"\1\g<0>", rb"a\1\g<0>b"),
    ],
)
def test_an_edit_changes_only_what_it_names(before, old, new, after):
    assert replace(before, old, new) == after


@pytest.mark.parametrize(
    ("old", "cause"), [("z", "not in"), ("b", "lines 2 and 3"), ("aa", "once"), ("x", "same")]
)
def test_an_edit_that_is_unclear_is_an_error(old, cause):
    with pytest.raises(ToolError, match=cause):
        replace(b"aaa\nb\nb", old, "x")


@given(st.text("ab\n", max_size=12), st.text("ab\n", min_size=1, max_size=3), st.text("abc\n", max_size=4))
def test_replacing_all_agrees_with_str_replace_under_either_line_end(text, old, new):
    text += "\n"
    assume(old in text and old != new)
    for end in ("\n", "\r\n"):
        edited = replace(text.replace("\n", end).encode(), old, new, everywhere=True)
        assert edited == text.replace(old, new).replace("\n", end).encode()


@pytest.mark.parametrize(("count", "size", "cause"), [(10_001, 1, "times"), (10_000, 10_000, "grow")])
def test_replacing_all_is_bounded(count, size, cause):
    with pytest.raises(ToolError, match=cause):
        replace(b"a" * count, "a", "b" * size, everywhere=True)


texts = st.builds(
    lambda lines, end: "\n".join(lines) + end,
    st.lists(st.sampled_from(["a", "b", "", "-- c", "++ d", "@@ -1 +1 @@", "\\", "é\f"]), max_size=12),
    st.sampled_from(["", "\n"]),
)


def diff_of(old, new, context):
    split = [[line + "\n" for line in text.split("\n")] for text in (old, new)]
    split = [[*lines[:-1], *filter(None, [lines[-1][:-1]])] for lines in split]
    lines = difflib.unified_diff(*split, "a/f", "b/f", n=context)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


@given(texts, texts, st.integers(0, 3))
def test_a_true_diff_gives_the_new_text(old, new, context):
    assume(old != new)
    diff = diff_of(old, new, context)
    assert apply(old.encode(), diff) == new.encode()
    if "\n" in old:
        assert (
            apply(BOM + old.replace("\n", "\r\n").encode(), diff) == BOM + new.replace("\n", "\r\n").encode()
        )


@pytest.mark.parametrize(
    "diff",
    [
        "@@ -40,9 +40,1 @@ def f():\n b\n\n-c\n+x\n\n",
        "```diff\n@@\n-c\n+x\n```",
        "--- f\r\n+++ f\r\n@@ -4 +4 @@\r\n-c\r\n+x\r\n",
    ],
)
def test_a_diff_as_models_write_it(diff):
    assert apply(b"a\r\nb\n\nc\nd", diff) == b"a\r\nb\n\nx\nd"


@pytest.mark.parametrize(
    ("diff", "cause"),
    [
        ("make it better", "changes nothing"),
        ("@@ -1 +1 @@\n-a\n+x\n@@ -2 +2 @@\n-z\n+y\n", "Hunk 2"),
        ("@@\n-a\n+x\n", "2 places"),
        ("@@\n+x\n", "no place"),
        ("@@ -1 +1 @@\n-a\nx\n", "Line 3"),
        ("--- f\n+++ f\n@@ -1 +1 @@\n-a\n+x\n--- g\n+++ g\n@@ -1 +1 @@\n-b\n+y\n", "more than one file"),
        ("--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+x\n", "exists"),
        ("--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "does not list"),
    ],
)
def test_a_diff_that_does_not_fit_is_an_error(diff, cause):
    with pytest.raises(ToolError, match=cause):
        apply(b"a\nb\na\n", diff)


DIFF = "--- a\n+++ b\n@@ -1,2 +1,2 @@\n a\n-b\n+x\n@@ -4 +4,2 @@\n d\n+y\n\\ No newline at end of file\n"


@given(
    spliced(DIFF, st.sampled_from(["", "\n", "\r\n", "@@", "-", "+", " ", "\\", "0", "9", ",0", "\ufeff"]))
)
def test_a_damaged_diff_is_refused_or_keeps_the_lines_that_it_does_not_name(diff):
    try:
        after = apply(b"a\nb\nKEPT\nd\n", diff)
    except ToolError:
        return
    assert after.splitlines().count(b"KEPT") == 1
