from hypothesis import given
from hypothesis import strategies as st

from entities.models.sse import EventParser

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8)


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.integers(1, 40),
)
def test_events_are_the_same_however_the_stream_is_cut(events, newline, bom, size):
    text = "".join("".join(f"data: {line}\n" for line in event) + ": ping\nevent: x\n\n" for event in events)
    data = (bom + text.replace("\n", newline)).encode()
    parser = EventParser()
    found = [event for at in range(0, len(data), size) for event in parser.feed(data[at : at + size])]
    assert found == ["\n".join(event).encode() for event in events]


def test_the_last_event_needs_no_blank_line_and_no_space():
    parser = EventParser()
    assert parser.feed(b"data:1\n\ndata:2") == [b"1"]
    assert parser.close() == [b"2"]
