import asyncio
import json

import pytest
import typer

from entities.base.errors import UserError
from entities.capabilities.goals import commands
from populace.commands import pause, resume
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
            await run(commands.follow, id)
        return exit.value.exit_code, capsys.readouterr().out

    assert await run(commands.list_) == "There are no goals.\n"
    assert await run(pause.command) == "The fleet is paused.\n"
    assert "for as long as the fleet is" in await run(resume.command, "ada")
    id, other = [
        (await run(commands.start, "ada", name)).strip() for name in ("Write \x1b[31ma.txt", "Other")
    ]
    assert "is queued" in await run(commands.steer, id, "Keep it short.")
    assert "is cancelled" in await run(commands.cancel, other[:8])
    assert id in await run(pause.command, "ada")
    assert (await follow(id))[0] == 1
    await run(resume.command)
    assert f"populace goals resume {id}" in await run(resume.command, "ada")

    await run(commands.resume, id[:8])
    code, printed = await follow(id)
    assert code == 0 and "e1 ✓ write_file" in printed and "is complete" in printed and "\x1b" not in printed
    assert await run(commands.diff, id) == "--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1 @@\n+text\n"
    assert "1 file, +1 -0" in await run(commands.show, id)
    assert id[:8] in await run(commands.list_)
    listed = json.loads(await run(commands.list_, "ada", True))["tasks"]
    assert [goal["status"] for goal in listed] == ["cancelled", "complete"]
    with pytest.raises(UserError, match="complete"):
        await run(commands.resume, id)
