import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError
from entities.catalog.cleaning import Notes, clean
from entities.catalog.layout import Shape, layout
from entities.catalog.problems import Document


@pytest.mark.parametrize("word", ["off", "no", '"false"', "False", "OFF", "0"])
def test_every_way_to_say_off(folder, word):
    ada = folder.ada(f"tools: {{search_web: {{enabled: {word}}}}}")
    assert (ada["tools"]["search_web"]["enabled"], ada["grants"]) == (False, [])


def test_off_is_a_word_where_a_word_is_wanted():
    shape = Shape(keys={"mode": Shape({"string"}, ["on", "off"])})
    assert clean(Document({"mode": "Off"}, "f"), "entity", shape, Notes()).body == {"mode": "off"}


def test_text_stays_as_it_was_typed(folder):
    ada = folder.ada("name: 007\nvalues: [no, true, 2026-10-23, 1.10, 42]\ninference: {model: 3.50}")
    assert ada["name"] == "007"
    assert ada["values"] == ["no", "true", "2026-10-23", "1.10", "42"]
    assert ada["inference"]["model"] == "3.50"


def test_numbers_and_choices_however_they_are_typed(folder):
    ada = folder.ada(
        "cognition: {temperature: .50, max_context_tokens: 32_000}\ninference: {provider: OpenAI}"
    )
    assert (ada["cognition"]["temperature"], ada["cognition"]["max_context_tokens"]) == (0.5, 32_000)
    assert ada["inference"]["provider"] == "openai"


def test_an_empty_value_is_the_default(folder):
    assert folder.ada("name:\ngrants:\ncognition:\ninference:\n  provider:\n  timeout: ''") == folder.ada(
        "{}"
    )


def test_an_absent_value_inherits_and_empty_text_clears(folder):
    files = {
        "default.yaml": "inference: {base_url: 'http://127.0.0.1:1/v1', model: big}",
        "ada.yaml": "inference: {base_url: '', model: }",
    }
    inference = folder.check(files).entities["ada"].declaration()["inference"]
    assert (inference["base_url"], inference["model"]) == (None, "big")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "cognition:\n  temprature: 1",
            "ada.yaml:2: cognition.temprature: unknown key. Did you mean `temperature`?",
        ),
        ("Name: Ada", "ada.yaml:1: Name: unknown key. Did you mean `name`?"),
        ("backstory: x", "Did you mean `personality.backstory`?"),
        ("model: qwen3", "Did you mean `inference.model`?"),
        (
            "tools:\n  search_web:\n    enbled: true",
            "ada.yaml:3: tools.search_web.enbled: unknown key. Did you",
        ),
        ("tools: {serch_web: {}}", "Did you mean `search_web`?"),
        ("base_dir: /", "base_dir: unknown key"),
        ("merged: {}", "merged: unknown key"),
        ("name: A\ncognition:\n  temperature: 9", "ada.yaml:3: cognition.temperature: must be less than or"),
        ("cognition: {temperature: true}", "expected a number"),
        ("cognition: {temperature: nan}", "cognition.temperature"),
        ("cognition: {temperature: '${T}'}", "works in free text only"),
        ("approval: {enabled: maybe}", "expected true or false"),
        ("grants: current_time", "grants: expected a list"),
        ("values:\n  - fine\n  - rule: be kind", "ada.yaml:3: values[1]: expected text. Put quotes"),
        ('name: "a\\0"', "NUL"),
        ("name: ' '", "a name is one line of text"),
        ("id: two words", "ada.yaml:1: id: `two words` is not an id"),
        ("runtime:\n  max_awake: 3", "ada.yaml:2: runtime.max_awake: this is the whole fleet's setting"),
        ("network: {allow: [10.0.0.0/8]}", "network: this is the whole fleet's setting"),
        ("players: {grantable: [sandbox]}", "players: this is the whole fleet's setting"),
        ("inference: {api_key_env: POPULACE_TOKEN}", "the fleet's own"),
        ("inference: {base_url: '${RAY_ADDRESS}'}", "the fleet's own"),
        ("mcp_servers: {a: {command: x, inherit_env: [POPULACE_SECRET_KEY]}}", "the fleet's own"),
    ],
)
def test_a_mistake_is_told_with_its_place(folder, text, message):
    assert message in folder.error({"ada.yaml": text})


@pytest.mark.parametrize("text", ["inference: {api_key_env: sk-4f9a}", "model: {api_key: sk-4f9a}"])
def test_a_key_pasted_in_place_of_its_name_is_not_repeated(folder, text):
    message = folder.error({"ada.yaml": text})
    assert "api_key" in message and "4f9a" not in message


def test_placeholders_are_kept_and_in_a_persona_are_only_text(folder):
    text = (
        "personality: {backstory: '${POPULACE_TOKEN} ${P}'}\nmcp_servers: {a: {command: x, env: {T: '${T}'}}}"
    )
    report = folder.check({"ada.yaml": text}, T="secret")
    assert report.entities["ada"].declaration()["mcp_servers"]["a"]["env"] == {"T": "${T}"}
    assert report.warnings == []


def test_several_mistakes_are_told_at_once_up_to_a_limit(folder):
    assert (
        len(folder.error({"a.yaml": "nme: A\nvalus: []", "b.yaml": "[", "c.yaml": "x: 1"}).splitlines()) == 4
    )
    assert len(folder.error({"c.yaml": "".join(f"x{n}: 1\n" for n in range(500))}).splitlines()) == 20


KEYS = st.sampled_from(
    """mcp_servers mcpServers inference provider base_url api_key_env model models ollama deliberate host api_key
    cognition deliberate_model approval requires_approval deployment mode type transport url args env id""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.sampled_from(
        [None, True, 0, 1.5, "", "local", "ollama", "custom", "hybrid_railway", "gemini", "${A}"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_cleaning_gives_a_message_or_a_body_that_is_clean(body):
    def cleaned(body):
        return clean(Document(body, "f"), "entity", layout().shape, Notes()).body

    given_as = repr(body)
    try:
        once = cleaned(body)
    except ConfigError as error:
        assert str(error).startswith("f: ")
    else:
        assert once.keys() <= layout().shape.keys.keys()
    assert repr(body) == given_as
