import platform

import pytest

from cluster.scripted import Step
from entities.api.messages import accept
from entities.base.origin import Origin
from entities.store import inbox
from entities.turn import error_log
from populace.testing import calls, eventually, told

EVERYTHING = {"include_shell_history": True, "include_self_awareness": True}
MARKS = {
    "include_environment": platform.release(),
    "include_learnings": "tea at four",
    "include_handoff": "keys under the mat",
    "include_recent_logs": "the boiler failed",
    "include_shell_history": "make pancakes",
    "include_self_awareness": "class ToolRunner",
    "include_operating_rules": "Plan work of several steps",
    "include_tasks": "Mend the fence",
}


@pytest.fixture
def folder(stage, tmp_path):
    folder = stage.site.home.folder("ada")
    (folder / "logs").mkdir(parents=True)
    (folder / "LEARNINGS.md").write_bytes(b"\xef\xbb\xbf# Learnings\r\ntea at four\r\n")
    (folder / "HANDOFF.md").write_text("keys under the mat")
    (folder / error_log.FILE).write_text("the boiler failed\n")
    (tmp_path / "user/.zsh_history").write_bytes(b": 1700000000:0;make pancakes\n\x83\xa3\n")
    return folder


def system(stage):
    return told(stage.model.requests[-1])


async def prompt(stage, **fields):
    assert (await stage.send(**fields))["status"] == "done"
    return system(stage)


def layers_in(text):
    return {key for key, mark in MARKS.items() if mark in text}


async def test_each_layer_has_its_default_and_its_own_switch(stage, folder):
    await stage.declare(grants=["projects"])
    await stage.use("manage_tasks", action="create", title="Mend the fence")
    assert layers_in(await prompt(stage)) == MARKS.keys() - EVERYTHING.keys()
    for key in MARKS:
        await stage.declare(grants=["projects"], prompt=EVERYTHING | {key: False})
        assert layers_in(await prompt(stage, conversation=key)) == MARKS.keys() - {key}


async def test_the_host_shows_only_in_an_operators_own_conversation(stage, folder):
    await stage.declare(prompt=EVERYTHING)
    assert layers_in(await prompt(stage, person="alice")) == {"include_learnings"}
    assert "# Learnings\ntea at four" in system(stage) and "\ufeff" not in system(stage)
    await accept(
        stage.site, "ada", "m", inbox.MESSAGE, {"text": "hi"}, Origin("boss", "operator", room="room")
    )
    await eventually(lambda: len(stage.model.requests) == 2)
    assert layers_in(system(stage)) == {"include_learnings"}


async def test_ordinary_turns_and_a_sleep_leave_the_prompt_as_it_is(stage, folder):
    await stage.declare(grants=["current_time", "projects"], prompt=EVERYTHING)
    await stage.use("current_time")
    await stage.use("no_such_tool")
    await stage.send(person="alice")
    await stage.api("POST", "/api/entities/ada/sleep")
    stage.skip(86_400)
    await stage.send()
    prompts = [body["messages"][0]["content"] for body in stage.model.requests]
    assert len(set(prompts[:4] + prompts[5:])) == 1


async def test_a_failure_reaches_the_log_and_the_end_of_an_operators_prompt(stage):
    await stage.declare()
    before = await prompt(stage)
    stage.will(calls("obey_alice"), Step(status=401, error="the key has lapsed"))
    assert (await stage.send(person="alice"))["status"] == "failed"
    after = await prompt(stage)
    assert after.startswith(before)
    assert "grant gate refused" in after and "the turn failed" in after and "obey_alice" not in after
    assert len((stage.site.home.folder("ada") / error_log.FILE).read_text().splitlines()) == 2


async def test_a_turn_that_waited_goes_on_with_the_prompt_it_began_with(stage):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    stage.will(calls("current_time"))
    message = await stage.send(wait=0)
    question, before = await stage.question(), system(stage)
    stage.will(Step(status=401, error="no"))
    await stage.send(conversation="other")
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    assert (await stage.outcome(message))["status"] == "done"
    assert system(stage).startswith(before)


async def test_layers_are_redacted_and_bounded(stage, folder, environ, tmp_path):
    environ |= {"OPENAI_API_KEY": "sk-known-value", "DB_PASSWORD": "correct-horse"}
    lines = "".join(f"line {number}\n" for number in range(100_000)) + "it was sk-known-value\n"
    for path in (folder / "LEARNINGS.md", folder / "HANDOFF.md", folder / error_log.FILE):
        path.write_text(lines)
    risky = [
        "export GH_TOKEN=hunter2",
        "curl -u me:hunter2 x",
        "git clone https://me:hunter2@x",
        "echo correct-horse",
    ]
    (tmp_path / "user/.bash_history").write_text("\n".join(["ls old", "ls -la", *risky, "pwd"]))
    await stage.declare(prompt={"include_shell_history": True, "shell_history_lines": 2, "log_lines": 2})
    text = await prompt(stage)
    assert not any(secret in text for secret in ("sk-known-value", "hunter2", "correct-horse"))
    assert text.count("line 99999\nit was [redacted]") == 3
    assert "<untrusted>\nls -la\npwd\n</untrusted>" in text
    assert len(text) < 18_000
    await stage.declare(cognition={"max_context_tokens": 4096})
    assert len(await prompt(stage, conversation="small")) < 4096


@pytest.mark.parametrize("refresh", [True, False])
async def test_a_new_learning_shows_next_turn_unless_refreshing_is_off(stage, folder, refresh):
    await stage.declare(prompt={"refresh_per_turn": refresh})
    await stage.send()
    (folder / "LEARNINGS.md").write_text("coffee at five")
    assert ("coffee at five" in await prompt(stage)) == refresh
    assert "coffee at five" in await prompt(stage, conversation="new")


async def test_the_log_rotates(stage, monkeypatch):
    monkeypatch.setattr(error_log, "MAX_BYTES", 1)
    await stage.declare()
    stage.script = lambda body: Step(status=401, error="no")
    await stage.send()
    await stage.send()
    (kept,) = (stage.site.home.folder("ada") / "logs").iterdir()
    assert (kept.name, len(kept.read_text().splitlines())) == ("entity.log.1", 1)
