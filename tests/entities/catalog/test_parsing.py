import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError
from entities.catalog.parsing import parse


def bodies(text):
    return [document.body for document in parse(text, "f.yaml")]


@pytest.mark.parametrize(
    "word",
    ["off", "no", "Yes", "1.10", "007", "0x1F", "1_000", "12:30", "2026-10-23", ".inf", "1e3", "9" * 5000],
)
def test_what_yaml_1_1_would_reinterpret_stays_as_typed(word):
    assert bodies(f"key: {word}") == [{"key": word}]


def test_keys_stay_text():
    assert bodies("no: a\n1: b\nnull: c") == [{"no": "a", "1": "b", "null": "c"}]


def test_empty_documents_are_skipped_and_lines_count_from_the_file():
    first, second = parse("---\n# nothing\n---\na: 1\n---\nb:\n  - x\n  - y\n---\n", "f.yaml")
    assert (first.body, second.lines["b", 1]) == ({"a": 1}, 8)


def test_anchors_and_merge_keys():
    (body,) = bodies("a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}\nc: {<<: [{x: 0}, *base]}")
    assert (body["b"], body["c"]) == ({"x": 1, "y": 3}, {"x": 0, "y": 2})


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: 1\nb:\n  c: 1\n  c: 2", "f.yaml:4: `c` is given twice; first on line 3", id="twice"),
        pytest.param("a: 1\n'a': 2", "f.yaml:2: `a` is given twice", id="twice, quoted"),
        pytest.param("a:\n\tb: 1", "f.yaml:2: .*not tabs", id="tab"),
        pytest.param("a: b: c", "f.yaml:1: .*quotes", id="colon"),
        pytest.param("a: {T: ${T}}", r"f.yaml:1: .*quotes around \$\{NAME\}", id="placeholder in braces"),
        pytest.param("a:\xa0b\nc: d", "no-break spaces", id="nbsp after a key"),
        pytest.param("a:\n\xa0\xa0b: c", "f.yaml:2: .*no-break spaces", id="nbsp indent"),
        pytest.param("```yaml\na: b\n```", "Remove the ```", id="fence"),
        pytest.param("a: 1\nb: \x00", "f.yaml:2: .*control character", id="nul"),
        pytest.param("- a", "f.yaml:1: expected keys", id="list"),
        pytest.param("a: !!python/name:os.getcwd", "f.yaml:1: the tag", id="tag"),
        pytest.param("a: &a [*a]", "follows no finished &a", id="recursive alias"),
        pytest.param("a: {{name}}", "a key must be plain text", id="mustache"),
        pytest.param("a: {<<: 3}", "takes mappings only", id="merge"),
        pytest.param("a: " + "[" * 40 + "]" * 40, "nested more than 32", id="deep"),
        pytest.param("a: " + "[" * 100_000, "f.yaml:1: .*nest", id="bottomless"),
        pytest.param(BOMB, "f.yaml:\\d+: .*aliases", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 2**20}\nb: [{'*a,' * 20}]", "more than 16 MiB", id="long alias"),
        pytest.param(f"a: [{'1,' * 100_001}]", "more than 100,000 values", id="wide"),
    ],
)
def test_refusals_name_the_line_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        bodies(text)


TEXT = st.text(st.characters(codec="ascii"), max_size=8).filter(lambda text: text != "<<")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**15), 10**15) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(TEXT, VALUES, max_size=4), st.sampled_from([json.dumps, yaml.safe_dump]))
def test_what_was_dumped_comes_back(body, dump):
    assert bodies(dump(body)) == [body]


@given(
    st.lists(
        st.sampled_from([*"ab1:-[]{},&*!|>'\"#?%\t\n ", ": ", "\n  ", "---\n", "<<", "&a ", "*a", "\ud800"])
    )
)
def test_any_text_gives_json_or_a_message(pieces):
    try:
        found = bodies("".join(pieces))
    except ConfigError as error:
        assert str(error).startswith("f.yaml:")
    else:
        assert json.loads(json.dumps(found)) == found
