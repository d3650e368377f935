import re

from hypothesis import given
from hypothesis import strategies as st

from surfaces.chat.splitting import split, units

words = st.text("ab😀é \n", max_size=150)
blocks = words.map(lambda code: f"\n```py\n{code}\n```\n")


@given(st.lists(words | blocks, max_size=8).map("".join), st.integers(100, 200))
def test_parts_fit_are_balanced_and_lose_nothing(text, limit):
    def content(markdown):
        return re.sub(r"```(py)?|\s", "", markdown)

    parts = split(text, limit)
    assert all(part.strip() and units(part) <= limit and part.count("```") % 2 == 0 for part in parts)
    assert "".join(map(content, parts)) == content(text)


@given(st.text("`~ \na😀", max_size=600), st.integers(100, 200))
def test_any_text_fits(text, limit):
    parts = split(text, limit)
    assert all(units(part) <= limit for part in parts)
    assert "".join(parts).count("😀") >= text.count("😀")


def test_a_cut_leaves_no_empty_block():
    assert split("a" * 70 + "\n```py\n" + "b" * 60 + "\n```", 100) == [
        "a" * 70,
        "```py\n" + "b" * 60 + "\n```",
    ]
    assert split("```\n" + "b" * 75 + "\n```\n" + "c" * 50, 100) == ["```\n" + "b" * 75 + "\n```", "c" * 50]


def test_a_longer_fence_is_not_closed_by_a_shorter():
    first, second = split("````md\n```\n" + "a" * 60 + "\n" + "b" * 60 + "\n````", 100)
    assert first.endswith("\n````") and second.startswith("````md\nb")
