import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.voice.reading import MAX_PASSAGE_CHARS, passages


@pytest.mark.parametrize(
    ("markdown", "spoken"),
    [
        (
            "# Plan\r\n- **Run** `make`\r\n- It is 3.5°C. Nice! 🙂",
            ["Plan", "Run make", "It is 3.5°C.", "Nice!"],
        ),
        ("See [this](https://a.example/x) or https://b.example/y?z=1.", ["See this or b.example."]),
        ("Try:\n```sh\nls -l\n```\none\ntwo", ["Try:", "one two"]),
        ("| a | b |\n|---|---|\n| 1 | 2 |", ["a", "b", "1", "2"]),
        ("a [[ wiki ]] link", ["a wiki link"]),
        ("--- ... ❤️", []),
    ],
)
def test_only_prose_is_read(markdown, spoken):
    assert passages(markdown) == spoken


@given(st.text(st.characters() | st.sampled_from("[]a \0\ud800")), st.integers(1, 30))
def test_any_text_gives_short_passages_that_piper_takes_as_text(text, times):
    for passage in passages(text * times):
        assert 0 < len(passage) <= MAX_PASSAGE_CHARS and "[[" not in passage and b"\0" not in passage.encode()
