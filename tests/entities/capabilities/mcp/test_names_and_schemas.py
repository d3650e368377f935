import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from entities.capabilities.mcp.names import model_names
from entities.capabilities.mcp.schemas import acceptable, with_safe_keys
from entities.capabilities.mcp.wire import _mend_tools

tools = st.tuples(
    st.sampled_from(["a", "a_b", "s" * 64]), st.text("ab_. é", min_size=1, max_size=4) | st.text(min_size=1)
)

keywords = st.sampled_from(
    [
        *("type", "properties", "required", "items", "oneOf", "anyOf", "allOf", "not", "enum"),
        "$ref",
        "$defs",
        "a b",
    ]
)
leaves = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.sampled_from(["object", "array", "int", "#", "#/$defs/type", "a b"])
)
schemas = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keywords, inner, max_size=4)
)


@given(st.lists(tools, unique=True))
def test_names_are_safe_and_distinct(listed):
    names = model_names(listed)
    assert len(set(names.values())) == len(listed)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names.values())


@given(st.lists(st.text("ab_. ", min_size=1, max_size=70), unique=True))
def test_a_name_does_not_depend_on_the_servers_other_tools(listed):
    together = model_names(("s", tool) for tool in listed)
    assert all(model_names([pair]) == {pair: name} for pair, name in together.items())


def test_a_tool_named_like_anothers_tagged_name_does_not_take_it():
    (tagged,) = model_names([("s", "a.b")]).values()
    assert len(set(model_names([("s", "a.b"), ("s", tagged.removeprefix("mcp_s_"))]).values())) == 2


@given(
    st.dictionaries(keywords, schemas)
    | st.fixed_dictionaries({"properties": st.dictionaries(keywords, schemas)})
)
def test_any_json_becomes_a_schema_that_providers_accept(schema):
    mended, _ = with_safe_keys(acceptable(schema))
    Draft202012Validator.check_schema(mended)
    assert mended["type"] == "object"
    assert not mended.keys() & {"oneOf", "anyOf", "allOf", "not", "enum", "$ref"}
    assert set(mended.get("required", [])) <= mended["properties"].keys()
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key) for key in mended["properties"])


def test_a_choice_at_the_root_offers_every_branch_and_requires_what_all_do():
    branches = [
        {"properties": {"kind": {"const": kind}, kind: {"type": "string"}}, "required": ["kind", kind]}
        for kind in ("id", "url")
    ]
    assert acceptable({"oneOf": [branches[0], {"$ref": "#/$defs/B"}], "$defs": {"B": branches[1]}}) == {
        "type": "object",
        "properties": {
            "kind": {"anyOf": [{"const": "id"}, {"const": "url"}]},
            "id": {"type": "string"},
            "url": {"type": "string"},
        },
        "required": ["kind"],
        "$defs": {"B": branches[1]},
    }


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [{"type": "string"}]}, {"type": "array", "items": {}}),
        ({"type": "string", "required": True, "description": None}, {"type": "string"}),
        ({"type": "number", "exclusiveMinimum": True}, {"type": "number"}),
        ({"type": "int", "description": "A count."}, {"description": "A count."}),
        ({"$ref": "#/$defs/Missing"}, {}),
        ({"type": ["string", "null"], "default": None}, {"type": ["string", "null"], "default": None}),
    ],
)
def test_a_flawed_parameter_keeps_what_it_can(written, mended):
    assert acceptable({"properties": {"p": written}})["properties"] == {"p": mended}


def test_deep_nesting_is_cut_off():
    schema = {"type": "string"}
    for _ in range(90):
        schema = {"type": "object", "properties": {"p": schema}}
    assert 10 < str(acceptable(schema)).count("properties") < 30


def test_a_list_of_tools_is_not_checked_far_past_its_limit():
    schema = {"type": "object", "properties": {"a": {"description": "語" * 99_000}}}
    assert len(_mend_tools([{"name": "t", "inputSchema": schema}] * 100)) == 41
