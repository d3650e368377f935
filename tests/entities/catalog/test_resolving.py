import json

import pytest
from hypothesis import given

from entities.base.errors import ConfigError
from entities.base.secrets import Secrets
from entities.catalog.check import check
from entities.catalog.files import Bundle, File
from tests.support.folders import SKILL
from tests.support.fuzzing import changed


def test_mappings_merge_and_lists_replace(folder):
    files = {
        "default.yaml": "values: [a]\nboundaries: [b]\ncognition: {temperature: 0.1, max_steps: 3}",
        "templates/person.yaml": "cognition: {temperature: 0.2}\nmcp_servers: {h: {type: sse, url: 'http://h'}}",
        "templates/guard.yaml": "extends: person\nvalues: [c, d]\npersonality: {core_traits: {calm: 1, wit: 1}}",
        "ada.yaml": "extends: Guard\npersonality: {core_traits: {wit: 0}}\nmcp_servers: {h: {url: 'http://g'}}",
    }
    ada = folder.check(files).entities["ada"].declaration()
    assert (ada["values"], ada["boundaries"]) == (["c", "d"], ["b"])
    assert (ada["cognition"]["temperature"], ada["cognition"]["max_steps"]) == (0.2, 3)
    assert ada["personality"]["core_traits"] == {"calm": 1, "wit": 0}
    assert (ada["mcp_servers"]["h"]["transport"], ada["mcp_servers"]["h"]["url"]) == ("sse", "http://g")


def test_what_grants_and_what_does_not(folder):
    files = {
        "default.yaml": """
            tools: {shell: {enabled: true}, execution: {allow_local: true}}
            mcp_servers: {shared: {url: "https://h"}}
        """,
        "templates/t.yaml": "tools: {search_web: {enabled: true}}",
        "skills/notes/SKILL.md": SKILL,
        "all.yaml": """
            id: plain
            ---
            {id: heir, extends: t, grants: ["skill:notes", "mcp:shared/find"]}
            ---
            {id: declines, extends: t, tools: {search_web: {enabled: false}}}
            ---
            {id: local, tools: {execution: {allow_local: true}}, mcp_servers: {own: {command: x}}}
        """,
    }
    entities = {id: entity.declaration() for id, entity in folder.check(files).entities.items()}
    assert {id: entity["grants"] for id, entity in entities.items()} == {
        "plain": [],
        "heir": ["mcp:shared/find", "skill:notes"],
        "declines": [],
        "local": ["mcp:own"],
    }
    assert entities["plain"]["mcp_servers"] == {}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"ada.yaml": "grants:\n  - shell\n  - curent_time"},
            "ada.yaml:3: grants[1]: `curent_time` is not a grant. Did",
        ),
        ({"ada.yaml": "grants: [run_command]"}, "That tool comes with `shell`"),
        ({"ada.yaml": "grants: [always]"}, "is not a grant"),
        ({"ada.yaml": "grants: ['shell:ls']"}, "is not a grant"),
        ({"ada.yaml": "grants: [mcp]"}, "needs a name after it"),
        ({"ada.yaml": "grants: ['mcp:gone/tool']"}, "names no server"),
        ({"ada.yaml": "grants: ['skill:note']", "skills/notes/SKILL.md": SKILL}, "Did you mean `notes`?"),
        ({"default.yaml": "grants: [shell]"}, "default.yaml:1: grants: default.yaml can't grant"),
        ({"default.yaml": "name: X"}, "name: not a default"),
        ({"default.yaml": "{}\n---\n{}"}, "default.yaml:3: this file takes one document"),
        ({"default.yaml": "", "default.yml": ""}, "takes the same place"),
        ({"default.yaml": "network:\n  allow: ['*.corp']"}, "default.yaml:2: network.allow[0]: "),
        ({"default.yaml": "mcp_servers: {a: }"}, "mcp_servers.a: a server needs"),
        ({"default.yaml": "mcp_servers: {a b: {command: x}}"}, "not a server's name"),
        (
            {"default.yaml": "mcp_servers: {a: {command: x}}", "b.yaml": "mcp_servers: {a: {command: y}}"},
            "shared",
        ),
        (
            {"default.yaml": "deployment: {mode: cloud}", "b.yaml": "deployment: {mode: local}"},
            "every Entity",
        ),
        ({"templates/t.yaml": "\n\n{cognition: {max_steps: 0}}"}, "templates/t.yaml:1: cognition.max_steps"),
        ({"templates/t.yaml": "id: x"}, "a template has no id"),
        ({"templates/a.yaml": "extends: b", "templates/b.yaml": "extends: a"}, "in a circle: b > a > b"),
        ({f"templates/t{n}.yaml": f"extends: t{n + 1}" for n in range(20)}, "more than 16 templates"),
        ({"templates/guard.yaml": "", "ada.yaml": "extends: gaurd"}, "Did you mean `guard`?"),
        ({"ada.yaml": "extends: [a]"}, "expected the name of one template"),
        ({"ada.yaml": "name: A\n---\nname: B"}, "ada.yaml:3: `ada` is also declared at ada.yaml:1"),
        ({"my ada.yaml": "name: A"}, "Rename the file, or give an `id`"),
        ({"ada.yaml": "# to do"}, "ada.yaml declares nothing"),
    ],
)
def test_a_mistake_across_files(folder, files, message):
    assert message in folder.error(files)


def test_one_run_tells_the_mistakes_of_every_file_and_each_only_once(folder):
    def places(files):
        return sorted(": ".join(line.split(": ")[:2]) for line in folder.error(files).splitlines())

    files = {
        "default.yaml": "timezon: UTC",
        "templates/guard.yaml": "cognition: {max_steps: many}",
        "ada.yaml": "nme: Ada\ncognition: {temperature: hot}\ngrants: [run_command]",
        "bob.yaml": "extends: guard",
    }
    assert places(files) == [
        "ada.yaml:1: nme",
        "ada.yaml:2: cognition.temperature",
        "ada.yaml:3: grants[0]",
        "default.yaml:1: timezon",
        "templates/guard.yaml:1: cognition.max_steps",
    ]
    # Bob is not blamed for a template that can't be read.
    assert places({"templates/guard.yaml": "a: b: c"}) == [
        "ada.yaml:1: nme",
        "default.yaml:1: timezon",
        "templates/guard.yaml:1: not valid YAML",
    ]


FLEET = {
    "defaults": {
        "network": {"allow": ["10.0.0.0/8"]},
        "mcp_servers": {"search": {"url": "https://a.example"}},
        "budget": {"daily_tokens": 5, "pricing": {"m": {"input": 1, "output": 2}}},
    },
    "template": {"grants": ["mcp:own/tool"], "mcp_servers": {"own": {"command": "x", "env": {"A": "${A}"}}}},
    "entities": {
        "id": "ada",
        "name": "Ada",
        "extends": "template",
        "grants": ["sandbox", "mcp:search", "mcp:own", "entity:ada"],
        "timezone": "Europe/Berlin",
        "inference": {"provider": "openai", "base_url": "https://a.example", "model": "m"},
        "tools": {"execution": {"allow_local": True}},
        "approval": {"enabled": True, "requires_approval": ["run_command:git*"]},
        "presence": {"platforms": [{"type": "telegram", "token_env": "BOT", "chats": ["-1/2"]}]},
    },
}


def checked(fleet):
    files = [File(kind=kind, path=f"{kind}.yaml", text=json.dumps(body)) for kind, body in fleet.items()]
    return check(Bundle(base_dir="/", files=files), Secrets({}))


def test_the_fleet_that_is_damaged_below_is_valid():
    assert list(checked(FLEET).entities) == ["ada"]


@given(changed(FLEET))
def test_any_wrong_value_is_accepted_or_told_with_its_file(fleet):
    try:
        checked(fleet)
    except ConfigError as error:
        assert all(
            line.startswith(tuple(f"{kind}.yaml" for kind in FLEET)) for line in str(error).split("\n")
        )
