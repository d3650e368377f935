"""Writes the data that a release is tested with. Copy this file into that release's tests/, and run there:

RELEASED_DATA=<this folder>/<commit> pytest tests/fill.py
"""

import json
import os
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from populace.testing import calls
from tests.support import archives


@pytest.mark.on_both_stores
async def test_fill(stage, tmp_path, database_url, postgres):
    out, kind = Path(os.environ["RELEASED_DATA"]), "postgres" if database_url else "sqlite"
    ada = {
        "name": "Ada",
        "grants": ["memory", "journal", "reminders", "automations", "spatial", "code_task"],
        "tools": {"execution": {"allow_local": True}},
        "session_recorder": {"enabled": True},
    }
    await archives.apply(
        stage, tmp_path / "fleet", {"default.yaml": {"inference": stage.inference}, "ada.yaml": ada}
    )
    await stage.declare("gone")
    await stage.send("last words", "gone")
    await stage.api("DELETE", "/api/entities/gone")
    await stage.api(
        "POST", "/api/mcp-servers", {"name": "s", "url": "https://mcp.example/", "authorization": "Bearer x"}
    )
    guest = await stage.headers_of("guest")
    file = {"name": "contract.txt", "data": b64encode(b"the contract").decode()}
    await stage.http.post(
        "/api/entities/ada/messages", json={"text": "mine", "files": [file], "wait": 60}, headers=guest
    )
    await stage.use("remember", text="The boat is called Heron.")
    await stage.use("write_journal", content="A calm day.")
    await stage.use("write_file", path="note.txt", content="kept")
    await stage.use("set_reminder", message="tea", when="2036-01-01 10:00")
    await stage.use("create_automation", name="News", description="Read it", schedule="0 9 29 2 *")
    await stage.use("ar_show_panel", panel_id="board", content="Plans")
    stage.script = lambda _: calls(
        "code_task_checkpoint", status="blocked", summary="Stuck.", next_steps="Ask."
    )
    goal = await stage.api("POST", "/api/entities/ada/code-tasks", {"objective": "Fix the parser."})
    await stage.api("POST", f"/code-tasks/{goal['task_id']}/cancel", {})
    await stage.api("POST", "/api/entities/ada/sleep")
    seen = {"guest": guest, "events": await stage.events(), "goal": goal["task_id"]}
    export = await archives.exported(stage)
    await stage.fleet.close()

    shutil.copytree(stage.site.home.root, kept := tmp_path / "kept" / "home")
    (kept.parent / "seen.json").write_text(json.dumps(seen))
    (kept.parent / "export.zip").write_bytes(export)
    if database_url:
        dump = [
            f"{postgres._bin}/pg_dump",
            "--inserts",
            "--no-owner",
            "-f",
            kept.parent / "dump.sql",
            database_url,
        ]
        subprocess.run(dump, check=True)
    shutil.make_archive(str(out / kind), "xztar", kept.parent)
