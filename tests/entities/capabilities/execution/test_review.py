"""What the model is shown of a file, a match and an edit."""

from random import Random

import pytest

from entities.base.errors import ToolError
from entities.capabilities.execution.tools.files import patch, review

SOURCE = "import os\n\n\ndef area(width, height):\n    size = width + height\n    return size\n"


async def test_lines_are_numbered_and_matches_have_context(bench):
    (bench.folder / "a.py").write_text(SOURCE)
    assert (
        await bench.call("read_file", path="a.py", start_line=5)
        == "5\t    size = width + height\n6\t    return size"
    )
    assert await bench.call("grep_files", pattern="size =", context=1) == (
        "a.py-4- def area(width, height):\na.py:5:     size = width + height\na.py-6-     return size"
    )
    (bench.folder / "b.txt").write_text("hit\nmiss\n" * 21)
    assert "miss" not in await bench.call("grep_files", pattern="hit")


async def test_an_edit_shows_its_lines_and_a_miss_the_nearest(bench):
    (bench.folder / "a.py").write_text(SOURCE)
    with pytest.raises(
        ToolError, match=r"are:\n4\tdef area\(width, height\):\n5\t    size = width \+ height$"
    ):
        await bench.call(
            "edit_file", path="a.py", old="def area(width,height):\n  size = width+height", new=""
        )
    shown = await bench.call("edit_file", path="a.py", old="+", new="*")
    assert (
        "@@ -3,4 +3,4 @@" in shown and "\n-    size = width + height\n+    size = width * height\n" in shown
    )
    assert "syntax" not in shown


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.py", "a = [1]"), ("a.json", "[1]"), ("a.toml", "a = [1]"), ("a.yml", "a: !tag [1]")],
)
async def test_a_new_syntax_error_is_reported_and_an_old_one_is_not(bench, path, text):
    assert "syntax" not in await bench.call("write_file", path=path, content=text)
    assert "syntax error" in await bench.call("edit_file", path=path, old="]", new="")
    assert "syntax" not in await bench.call("edit_file", path=path, old="1", new="2")
    assert "syntax error" in await bench.call("write_file", path=path, content=text[:-1])


def test_any_bytes_can_be_reviewed_and_the_nearest_lines_are_the_files_own():
    random, pieces = (
        Random(1),
        [b"\n", b"\r\n", b" ", b"\xff", b"\0", b"a = 1", b"[", b": ", b"\xef\xbb\xbf", b"&"],
    )
    for _ in range(300):
        old, new = (b"".join(random.choices(pieces, k=random.randrange(12))) for _ in range(2))
        for path in ("a.py", "a.json", "a.toml", "a.yaml"):
            assert review.new_syntax_error(path, old + b" ", old + b" ") == ""
        assert review.changed_lines(old, old, str) == ""
        lines = old.decode("utf-8-sig", "replace").split("\n")
        for shown in filter(None, review.nearest(old, new.decode(errors="replace")).split("\n")):
            number, _, text = shown.partition("\t")
            assert lines[int(number) - 1].removesuffix("\r") == text


async def test_what_would_take_minutes_or_gigabytes_is_not_attempted(bench):
    assert "syntax" not in await bench.call("write_file", path="a.yml", content="[" * 5000)
    assert "syntax" not in await bench.call("write_file", path="a.py", content="a = 1\n" * 50_000 + "(")
    with pytest.raises(ToolError, match="over 1,000,000 lines"):
        patch.apply(b"\n" * 1_000_001, "@@ -1 +1 @@\n-a\n+b\n")


def test_the_nearest_line_is_found_among_thousands_of_its_kind():
    dice = Random(0)
    rows = [",".join(str(dice.randrange(1000)) for _ in range(40)) for _ in range(3000)]
    assert review.nearest("\n".join(rows).encode(), f"7{rows[2500]}") == f"2501\t{rows[2500]}"
