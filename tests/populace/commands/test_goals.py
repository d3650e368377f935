import asyncio
import json

import pytest
import typer

from entities.errors import UserError
from populace.commands import goals, pause, resume
from tests.support.goals import PROVE, Coding, write


async def test_goals_are_started_paused_resumed_followed_and_cancelled(stage, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("POPULACE_URL", stage.url)
    monkeypatch.setenv("POPULACE_TOKEN", stage.token)
    coding = Coding(stage, tmp_path / "workspace")
    coding.phases[1] = [write("a.txt"), *PROVE]
    await coding.declare()

    async def run(command, *arguments):
        await asyncio.to_thread(command, *arguments)
        return capsys.readouterr().out

    async def follow(id):
        with pytest.raises(typer.Exit) as exit:
            await run(goals.follow, id)
        return exit.value.exit_code, capsys.readouterr().out

    assert await run(goals.list_) == "There are no goals.\n"
    assert await run(pause.command) == "The fleet is paused.\n"
    assert "for as long as the fleet is" in await run(resume.command, "ada")
    id, other = [(await run(goals.start, "ada", name)).strip() for name in ("Write \x1b[31ma.txt", "Other")]
    assert "is queued" in await run(goals.steer, id, "Keep it short.")
    assert "is cancelled" in await run(goals.cancel, other[:8])
    assert id in await run(pause.command, "ada")
    assert (await follow(id))[0] == 1
    await run(resume.command)
    assert f"populace goals resume {id}" in await run(resume.command, "ada")

    await run(goals.resume, id[:8])
    code, printed = await follow(id)
    assert code == 0 and "e1 ✓ write_file" in printed and "is complete" in printed and "\x1b" not in printed
    assert await run(goals.diff, id) == "--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1 @@\n+text\n"
    assert "1 file, +1 -0" in await run(goals.show, id)
    assert id[:8] in await run(goals.list_)
    listed = json.loads(await run(goals.list_, "ada", True))["tasks"]
    assert [goal["status"] for goal in listed] == ["cancelled", "complete"]
    with pytest.raises(UserError, match="complete"):
        await run(goals.resume, id)
