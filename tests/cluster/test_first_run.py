"""What a new user does first, with no key: from a clone, and from a wheel."""

import re
from pathlib import Path

import pytest

from tests.support.embedded_model import hf_home
from tests.support.programs import missing, need
from tests.support.ray_fleet import RayFleet

ROOT = Path(__file__).parents[2]
NO_OLLAMA = {"OLLAMA_HOST": "127.0.0.1:1"}

pytestmark = [pytest.mark.ray, pytest.mark.timeout(900)]


async def test_make_up_answers_a_question_about_the_time_with_the_embedded_model(tmp_path):
    if not (ROOT / ".venv/.extra-embedded").exists():
        missing("the environment that `make test` builds")
    fleet = RayFleet(tmp_path, env={"HF_HOME": hf_home(), "MAKEFLAGS": "", "FILES": ""} | NO_OLLAMA)
    fleet.command = lambda: [need("make"), "-C", ROOT, "up", "ARGS=--port 0 --no-dashboard"]
    async with fleet:
        assert "only shows that things work" in fleet.log.read_text()
        assert (await fleet.api("GET", "/api/entities"))["total"] == 3
        answer = await fleet.run("populace", "send", "ada", "What time is it?")
        (result,) = await fleet.events("tool_result")
        assert result["tool"] == "current_time"
        assert re.search(r"\d\d:\d\d", result["text"])[0] in answer.stdout


async def test_a_wheel_runs_a_starter_folder_from_anywhere(tmp_path):
    if not (installed := ROOT / ".cache/wheel/bin/populace").exists():
        missing("the installed wheel (.ci/setup.d/wheel.sh)")
    fleet = RayFleet(tmp_path, env=NO_OLLAMA)
    assert (await fleet.run(installed, "init", "mine")).returncode == 0
    fleet.command = lambda: [installed, "up", "mine", "--port", "0", "--no-dashboard"]
    async with fleet:
        assert "embedded" in fleet.log.read_text()  # with no extras it starts, and says what the model needs
        await fleet.declare("bob")
        assert (await fleet.run(installed, "send", "bob", "hello")).stdout == "heard: hello\n"
