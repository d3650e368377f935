import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import populace
from entities.base.errors import ToolError
from entities.capabilities.runtime_tools.signatures import EXAMPLE, signatures
from tests.support.fuzzing import spliced


def marked(head, body='"Does it."'):
    return f"from populace import tool\n@tool\ndef {head}:\n    {body}\n"


def test_a_file_of_tools_is_ordinary_python():
    namespace = {}
    exec(EXAMPLE, namespace)
    assert namespace["tool"] is populace.tool
    assert namespace["count_words"]("a a b", unique=True) == 2


def test_hints_become_the_schema_and_check_the_arguments():
    head = """f(json: Annotated[str, "A text."], model_config: "list[int] | None" = None, *,
        mode: typing.Literal["a", "b"] = "a", _sizes: Dict[str, Optional[float]] = make())"""
    (signature,) = signatures(marked(head))
    parameters = signature.spec.parameters
    assert parameters["required"] == ["json"]
    assert parameters["properties"]["json"] == {"description": "A text.", "type": "string"}
    assert parameters["properties"]["mode"] == {"default": "a", "enum": ["a", "b"], "type": "string"}
    good = {"json": "x", "model_config": [1], "_sizes": {"k": None}}
    assert signature.parse(good) == good
    for bad in [{}, {"p0": "x"}, good | {"mode": "c"}, good | {"model_config": ["x"]}, good | {"more": 1}]:
        with pytest.raises(ValueError):
            signature.parse(bad)


@pytest.mark.parametrize(
    "top",
    [
        "import populace\n@populace.tool",
        "import populace as p\n@p.tool",
        "from populace import tool as t\r\n@t",
    ],
)
def test_the_mark_may_be_imported_in_any_way(top):
    source = f'{top}\nasync def f():\n    "Does it."\ndef unmarked(): ...'
    assert [signature.spec.name for signature in signatures(source)] == ["f"]


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("def f(): ...", "from populace import tool"),
        ("x = 1\ndef", "Line 2"),
        ("\0", "null bytes"),
        ("'\ud800'", "not valid Python"),
        ("x = " + "-" * 90_000 + "1", "nested too deeply"),
        ("#" * 100_001, "the limit is"),
        (marked("f()", "pass"), "needs a docstring"),
        (marked("f()", repr("x" * 9000)), "over 8,000"),
        (marked("f(x)"), "type hint for x"),
        (marked("f(x: Path)"), "type hint for x"),
        (marked("f(x: " + "list[" * 20 + "int" + "]" * 20 + ")"), "type hint for x"),
        (marked("f(*x: int)"), "name each parameter"),
        (marked("größe()"), "ASCII"),
        (marked("f(größe: int)"), "ASCII"),
        (marked("f(x: int, x: str)"), "duplicate argument"),
        (marked("f()") * 2, "defined twice"),
        (marked("f()").replace("@tool", "@tool()"), "bare @tool"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_is_told_what_to_mend(source, told):
    with pytest.raises(ToolError, match=told):
        signatures(source)


HINTS = st.recursive(
    st.sampled_from(["str", "int", "float", "None", "Any", "list", "dict", "'a'", "1", "...", "x.y", "()"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["{} | {}", "list[{}]", "dict[{}, {}]", "Literal[{}, {}]", "Union[{}, {}]", "Annotated[{}, 'a']"]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(HINTS, st.sampled_from(["", " = None", " = 1e999", " = {1}", " = {'a': (1,)}", " = b''"]))
def test_any_hint_gives_a_valid_schema_or_a_reason(hint, default):
    try:
        (signature,) = signatures(marked(f"f(x: {hint}{default})"))
    except ToolError as error:
        assert "type hint for x" in str(error)
    else:
        Draft202012Validator.check_schema(signature.spec.parameters)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@given(spliced(EXAMPLE, st.sampled_from(["", "\n", "\0", "\ud800", *"*/=,:()[]@'\\1é", "None", "..."])))
def test_any_source_gives_tools_or_a_reason(source):
    try:
        found = signatures(source)
    except ToolError:
        return
    assert found and all(each.spec.name in source and each.spec.description for each in found)
