import asyncio

import pytest

from entities.base.errors import UserError
from populace.commands.apply import command
from tests.support.folders import SKILL, Folder
from tests.support.stage import Stage


async def test_apply_changes_a_running_fleet(site, tmp_path, monkeypatch, capsys):
    folder = Folder(tmp_path / "town")

    async def apply(files, **options):
        await asyncio.to_thread(command, [folder.write(files).root], **options)
        return capsys.readouterr().out.splitlines()

    async with Stage(site) as stage:
        monkeypatch.setenv("POPULACE_URL", stage.url)
        monkeypatch.setenv("POPULACE_TOKEN", stage.token)
        monkeypatch.chdir(folder.root)

        files = {
            "ada.yaml": "grants: ['skill:notes']",
            "bob.yaml": "grants: [shell]",
            "skills/notes/SKILL.md": SKILL,
        }
        assert (await apply(files, dry_run=True))[-1] == "Entities: 2 added. Dry run: nothing was applied."
        assert "+ entity ada: +skill:notes" in await apply({})
        assert (await stage.api("GET", "/api/entities/ada/tools"))["grants"] == ["skill:notes"]
        assert await apply({"bob.yaml": None}) == ["No changes."]
        assert (await apply({}, prune=True))[0] == "- entity bob"
        with pytest.raises(UserError, match=r"ada\.yaml:2: nme: unknown key"):
            await apply({"ada.yaml": "values: []\nnme: Ada"})
        bot = "grants: [shell]\npresence: {platforms: [{type: telegram, token_env: BOT, operator_user_ids: [7]}]}"
        assert (await apply({"ada.yaml": bot}, dry_run=True))[0].startswith(
            "warning: ada.yaml:2: presence.platforms[0].token_env: BOT is not set where the fleet runs."
        )
        site.environ["BOT"] = "1:a"
        assert "warning" not in "".join(await apply({}, dry_run=True))
