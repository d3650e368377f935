"""What a new user does first, with no key: from a clone, and from a wheel."""

import shutil
from pathlib import Path

import pytest

from entities.capabilities.embedded.weights import TINY
from tests.support.embedded_model import hf_home
from tests.support.programs import missing, need
from tests.support.ray_fleet import RayFleet

ROOT = Path(__file__).parents[2]
NO_OLLAMA = {"OLLAMA_HOST": "127.0.0.1:1"}

pytestmark = [pytest.mark.ray, pytest.mark.timeout(900)]


async def test_make_up_answers_with_an_embedded_model(tmp_path):
    if not (ROOT / ".venv/.extra-embedded").exists():
        missing("the environment that `make test` builds")
    files = shutil.copytree(ROOT / "configs", tmp_path / "fleet")
    (files / "default.yaml").write_text(
        f"{{inference: {{model: {TINY}}}, cognition: {{max_output_tokens: 40}}}}"
    )
    fleet = RayFleet(tmp_path, env={"HF_HOME": hf_home(), "MAKEFLAGS": "", "FILES": ""} | NO_OLLAMA)
    fleet.command = lambda: [need("make"), "-C", ROOT, "up", f"FILES={files}", "ARGS=--port 0 --no-dashboard"]
    async with fleet:
        assert "only shows that things work" in fleet.log.read_text()
        assert (await fleet.api("GET", "/api/entities"))["total"] == 3
        await fleet.run("populace", "send", "ada", "What is the capital of France?")
        first, *_ = await fleet.events("assistant")
        assert first["model"] == str(TINY) and first["usage"]["output_tokens"] > 0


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
