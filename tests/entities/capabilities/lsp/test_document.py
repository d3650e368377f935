import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.lsp import report
from entities.capabilities.lsp.document import Document, Sources


@given(st.text("a😀é\t\r\n\x0c\u2028"), st.data())
def test_a_place_survives_the_trip_through_the_protocol(text, data):
    document = Document("a.py", "", text)
    line = data.draw(st.integers(1, len(document.lines)))
    character = data.draw(st.integers(1, len(document.lines[line - 1]) + 1))
    assert document.place(document.position(line, character)) == (line, character)


def test_lines_end_and_characters_count_as_the_protocol_says():
    assert Document("a.py", "", "a\x0cb\r\nc\r😀x").position(3, 2) == {"line": 2, "character": 2}


@given(st.text("a %#?é+:\\", min_size=1))
def test_a_path_survives_the_trip_through_a_uri(name):
    sources = Sources(None, "/w x")
    assert sources.path(sources.uri(f"./src/{name}")) == f"src/{name}"
    assert sources.path(sources.uri(f"/w x2/{name}")) == f"/w x2/{name}"


async def test_places_in_a_minified_file_do_not_each_copy_its_line(bench):
    (bench.folder / "a.js").write_text("😀=1;" * 25_000)
    sources = Sources(bench.execution, await bench.execution.root())
    found = [
        {"uri": sources.uri("a.js"), "range": {"start": {"line": 0, "character": 5 * number}}}
        for number in range(1000)
    ]
    tracemalloc.start()
    try:
        rows = await report.locations(sources, found)
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()
    assert len(rows) == 1000 and rows[100].startswith("a.js:1:401: 😀=1;")
