import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.models.markup import REASONING_MARKS, LiveText, after_unopened_reasoning, written_calls
from entities.models.sse import LineParser

cuts = st.lists(st.integers(0, 120), max_size=12).map(sorted)
prose = st.text('abc <>/{}[]"`\n', max_size=40)


def pieces(whole, cuts):
    return [whole[start:end] for start, end in pairwise([0, *cuts, None])]


def shown(text, cuts):
    live = LiveText(may_call=True)
    return "".join(map(live.feed, pieces(text, cuts))) + live.rest()


@given(st.sampled_from(sorted(REASONING_MARKS.items())), prose, prose, cuts)
def test_reasoning_is_dropped_however_the_reply_is_split(marks, thought, rest, cuts):
    assert shown(f"{marks[0]}{thought}{marks[1]}\n\nHello{rest}", cuts) == f"Hello{rest}"


@given(prose, cuts)
def test_other_text_arrives_whole(text, cuts):
    assert shown(text, cuts) == text


@pytest.mark.parametrize(
    ("text", "kept"),
    [("hm</think>\nHello", "Hello"), ("End it with `</think>`.", None), ("Use <think>x</think> tags", None)],
)
def test_reasoning_that_the_template_opened(text, kept):
    assert after_unopened_reasoning(text) == (kept or text)


@given(
    st.dictionaries(st.text(max_size=5), st.text(max_size=20), max_size=3),
    st.sampled_from(["%s", "<tool_call>\n%s\n</tool_call>", "[TOOL_CALLS][%s]", "```json\n%s\n```"]),
)
def test_a_written_call_is_read_in_any_wrapping(arguments, wrapping):
    text = wrapping % json.dumps({"name": "f", "arguments": arguments})
    assert [(name, json.loads(given)) for name, given in written_calls(text)] == [("f", arguments)]
    assert written_calls(f"For example: {text}") == []


@given(st.lists(st.text("a{}é", min_size=1, max_size=9).map(str.encode), max_size=8), cuts)
def test_lines_do_not_depend_on_the_networks_chunks(lines, cuts):
    parser = LineParser()
    found = [line for chunk in pieces(b"\n".join(lines), cuts) for line in parser.feed(chunk)]
    assert found + parser.close() == lines
