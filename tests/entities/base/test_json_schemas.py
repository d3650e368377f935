import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft4Validator, Draft201909Validator, Draft202012Validator

from entities.base.json_schemas import check_schema, flaw, problems
from entities.base.tool_schemas import closed, is_strict

DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}
KEYWORDS = (
    "type",
    "properties",
    "items",
    "anyOf",
    "not",
    "$ref",
    "$defs",
    "pattern",
    "required",
    "$schema",
    "enum",
)
LEAVES = st.sampled_from(["object", "string", "#", "#/$defs/type", "(", "a+", 1, True, None])
SCHEMAS = st.dictionaries(
    st.sampled_from(KEYWORDS),
    st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=2)
        ),
    ),
    max_size=3,
)


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"type": "text"}, "not a JSON Schema"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:1/a"}}}, "must be `#`"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "must be `#`"),
        ({"$ref": "#"}, "without end"),
        ({"name": "line", "schema": {"type": "object"}}, "any value would fit"),
        ({"say": "string"}, "any value would fit"),
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, "takes too long"),
        ({"pattern": "("}, "can't be used"),
        ({"pattern": "((a{999}){999}){999}"}, "repeats too often"),
        ({"pattern": f"({'a[b)]' * 20}){{9999}}"}, "repeats too often"),
        ({"pattern": "(" * 20 + "a" + "b)+" * 20}, "repeats too often"),
        ({"anyOf": [{"pattern": "a{60000}"}] * 2}, "repeats too often"),
        ({"pattern": "(?x)(abc) { 999999 }"}, "not supported"),
        ({"patternProperties": {"a": {}}}, "not supported"),
        ({"description": "x" * 40_000}, "characters"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(schema, says):
    with pytest.raises(ValueError, match=says):
        check_schema(schema)


def test_long_ordinary_patterns_and_any_alphabet_fit():
    uuid = r"^\p{Hex}{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$"
    patterns = [uuid, "|".join(["([0-9a-f]{1,4}:){1,7}"] * 30), r"\(?x+\)?"]
    check_schema({"description": "語" * 20_000, "anyOf": [{"pattern": each} for each in patterns * 10]})


@given(st.lists(st.sampled_from([0, 1, 1.0, True, "1", None, [], {}, [1], [True], {"a": 1}, {"a": True}])))
def test_items_are_unique_as_the_library_has_it(items):
    schema, items = {"uniqueItems": True}, [{"unsortable": 1}, *items]
    assert (problems(schema, items, 1) is None) == Draft202012Validator(schema).is_valid(items)


@pytest.mark.parametrize("dialect", [Draft4Validator, Draft201909Validator, Draft202012Validator])
def test_items_are_not_compared_in_pairs(dialect, monkeypatch):
    monkeypatch.setattr("jsonschema._keywords.uniq", None)
    inner = {"type": ["array", "null"], "uniqueItems": True, "enum": [[{}, 1]]}
    check_schema(schema := {"$schema": dialect.META_SCHEMA["$schema"], "properties": {"a": {"not": inner}}})
    assert problems(schema, {"a": [{}, 2]}, 1) is None


@given(SCHEMAS)
def test_a_flaw_is_what_the_library_finds(schema):
    assert (flaw(schema) is None) == Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)


def test_a_pattern_that_would_take_for_ever_is_given_up():
    check_schema(schema := {"pattern": "^(a|aa|a?a)+$"})
    assert "takes too long" in problems(schema, "a" * 60 + "!", 0.05)


def test_dates_and_the_like_are_checked():
    for name, good in {"date": "2027-01-02", "date-time": "2027-01-02T03:04:05Z", "duration": "PT5M"}.items():
        assert problems({"format": name}, good, 1) is None and "ISO 8601" in problems(
            {"format": name}, "soon", 1
        )


@given(SCHEMAS, st.sampled_from([{}, {"type": {"items": "a"}}, [[1]], "aa", None]))
def test_a_schema_is_refused_or_can_be_used(schema, value):
    try:
        check_schema(schema)
    except ValueError:
        return
    assert isinstance(problems(schema, value, 0.05), str | None) and isinstance(
        is_strict(closed(schema)), bool
    )
