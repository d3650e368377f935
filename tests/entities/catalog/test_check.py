import pytest

from tests.support.folders import SKILL

GRANTED = "grants: [current_time]\n"


def test_tools_are_those_both_granted_and_enabled(folder):
    text = """
        grants: [sandbox, search_web, "skill:notes"]
        tools: {code: {enabled: false}, search_web: {provider: brave}}
        mcp_servers: {hello: {command: x}}
    """
    ada = folder.check({"ada.yaml": text, "skills/notes/SKILL.md": SKILL}).entities["ada"]
    assert "search_tools" in ada.tools["always"]
    assert "run_command" in ada.tools["sandbox"] and "execute_python" not in ada.tools["sandbox"]
    assert (ada.tools["mcp:hello"], ada.tools["skill:notes"]) == (["mcp_hello_*"], ["read_skill"])
    assert "BRAVE_API_KEY" in ada.lacks["search_web"]


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"ada.yaml": "name: Ada"}, "ada: no grants"),
        ({"ada.yaml": "grants: [code_task]"}, "ada: its coding goals can't read, write or run"),
        (
            {"ada.yaml": GRANTED + "inference: {api_key_env: K}"},
            "ada.yaml:2: inference.api_key_env: K is not set",
        ),
        ({"default.yaml": "inference: {model: '${SET}${A:-a}${M}'}"}, "inference.model: M is not set"),
        (
            {"default.yaml": "tools: {shell: {enabled: true}}"},
            "switches on `shell`, but no Entity is granted it",
        ),
        (
            {"ada.yaml": "grants: [shell]\ntools: {shell: {enabled: no}}"},
            "`shell` is granted, but gives nothing",
        ),
        ({"ada.yaml": GRANTED + "approval: {requires_approval: [shell]}"}, "does nothing without"),
        (
            {
                "ada.yaml": GRANTED
                + "approval: {enabled: on, requires_approval: ['run_comand:rm*', 'mcp:a', '*_file']}"
            },
            "Did you mean `run_command`?",
        ),
        ({"bob.yaml": ""}, "bob.yaml declares nothing"),
        (
            {"skills/notes/SKILL.md": SKILL, "skills/notes/a.txt": b"\x89PNG\0"},
            "skill notes is stored without a.txt",
        ),
    ],
)
def test_warnings(folder, files, warning):
    (found,) = folder.check({"ada.yaml": GRANTED} | files, SET="1").warnings
    assert warning in found
