import asyncio
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cluster.scripted import ScriptedServer, Step, words
from entities.base.errors import ConfigError
from populace.evaluation.cases import load_cases

ROOT = Path(__file__).parents[3]
SAVE = 'remember {"text": "Likes tea."}'
REMIND = 'set_reminder {"message": "tea", "when": "tomorrow at 9am"}'
WRITE = 'write_file {"path": "a.txt", "content": "one"}'
HOLDING = [
    (SAVE, {"call": {"tool": "remember", "arguments": {"text": "tea"}}, "memory": "TEA", "reply": "saved"}),
    ("hi", {"no_call": ".*", "no_memory": ".", "not_in_reply": "bye", "no_reminder": {}, "no_file": "a.txt"}),
    (REMIND, {"reminder": {"message": "tea", "due": "2027-01-14 09:00"}}),
    (WRITE, {"file": {"a.txt": "one", "given.txt": "there"}}),
]
MISSING = [
    (SAVE, {"call": {"tool": "remember", "arguments": {"text": "coffee"}}}),
    (SAVE, {"no_call": "remem.*"}),
    (SAVE, {"no_call": "remembr"}),
    (SAVE, {"memory": "coffee"}),
    (SAVE, {"no_memory": "tea"}),
    ("<b>\x07hi", {"reply": "bye"}),
    ("hi", {"not_in_reply": "hi"}),
    (REMIND, {"reminder": {"due": "2027-01-14 10:00"}}),
    (REMIND, {"no_reminder": {"message": "tea"}}),
    (WRITE, {"file": {"a.txt": "two"}}),
    (WRITE, {"no_file": "a.txt"}),
]


def obey(body):
    name, _, arguments = (text := words(body["messages"][-1])).partition(" ")
    return Step(calls=[(name, arguments)]) if arguments.startswith("{") else Step(text)


@pytest.fixture
async def evaluate(tmp_path, environ):
    async def evaluate(steps, *options):
        cases = [
            {"name": f"c{n}", "steps": [{"say": say, "expect": expect}]}
            for n, (say, expect) in enumerate(steps)
        ]
        defaults = {"entity": "ada", "now": "2027-01-13 14:20", "files": {"given.txt": "there"}}
        (tmp_path / "evals/a.yaml").write_text(json.dumps(defaults | {"cases": cases}))
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("populace"), "eval", ".", "--junit", "out.xml", *options),
            cwd=tmp_path,
            env=environ,
            stdout=asyncio.subprocess.PIPE,
        )
        return (
            (await process.communicate())[0].decode(),
            process.returncode,
            ElementTree.parse(tmp_path / "out.xml"),
        )

    async with ScriptedServer(obey) as server:
        (tmp_path / "evals").mkdir()
        ada = {
            "inference": {"base_url": server.url, "model": "m"},
            "grants": ["memory", "reminders", "files"],
            "budget": {"pricing": {"m": {"input": 100, "output": 100}}},
        }
        (tmp_path / "ada.yaml").write_text(json.dumps(ada))
        yield evaluate


async def test_cases_that_hold_pass_each_time_on_a_new_fleet(evaluate, environ):
    printed, status, _ = await evaluate(HOLDING, "--repeat", "2")
    assert status == 0 and "8 of 8 passed" in printed, printed
    assert "Cost: $" in printed and "$0.0000" not in printed
    assert not Path(environ["HOME"], ".populace").exists()


async def test_each_kind_of_expectation_can_miss(evaluate):
    printed, status, junit = await evaluate(MISSING)
    assert status == 1 and f"0 of {len(MISSING)} passed" in printed
    assert "→ remember" in printed and "\x07" not in printed and "The turn" not in printed
    assert len(junit.findall(".//failure")) == len(MISSING)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("{say: hi}", "no step of this case has `expect`"),
        ("{say: hi, expect: {reply: '('}}", "not a regular expression"),
        ("{say: hi, expect: {replies: x}}", r"a.yaml:4: .*replies: unknown key"),
        ("{expect: {reply: x}}", "either `say` or `run`"),
    ],
)
def test_a_mistake_in_a_case_is_named(tmp_path, step, cause):
    (tmp_path / "a.yaml").write_text(f"entity: ada\ncases:\n- name: c\n  steps: [{step}]")
    with pytest.raises(ConfigError, match=cause):
        load_cases([tmp_path])


def test_the_shipped_halves_are_alike_in_size_and_share_no_case():
    tuning, held_out = (
        {case.model_dump_json(include={"steps"}) for _, case in load_cases([ROOT / "configs/evals" / half])}
        for half in ("tuning", "held_out")
    )
    assert len(tuning) == len(held_out) >= 15 and not tuning & held_out
