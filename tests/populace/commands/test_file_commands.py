"""init, check and schema, which need no fleet."""

import json
import subprocess
import sys

import pytest

from entities.catalog.schema import json_schema


@pytest.fixture
def populace(tmp_path, environ):
    def run(*arguments):
        command = [sys.executable, "-c", "from populace.cli import main; main()", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)

    return run


def test_a_starter_folder_passes_check_with_no_key(populace, tmp_path):
    assert populace("init", "town").returncode == 0
    checked = populace("check", "town")
    assert checked.returncode == 0
    assert "ada (Ada)" in checked.stdout and "run_command" in checked.stdout
    assert "warning" not in checked.stdout
    assert not (tmp_path / "user/.populace").exists()


def test_init_overwrites_nothing(populace, tmp_path):
    (tmp_path / "default.yaml").write_text("# mine")
    assert "kept  default.yaml" in populace("init").stdout
    assert (tmp_path / "default.yaml").read_text() == "# mine"
    assert (tmp_path / "entities/ada.yaml").exists()


def test_check_prints_json_and_reads_dotenv(populace, tmp_path):
    (tmp_path / "ada.yaml").write_text("grants: [current_time]\ninference: {api_key_env: K, model: '${M}'}")
    (tmp_path / ".env").write_text("M=hidden")
    report = json.loads(populace("check", "ada.yaml", "--json").stdout)
    assert report["entities"]["ada"]["inference"]["model"] == "${M}"
    assert ["K is not set" in warning for warning in report["warnings"]] == [True]


def test_a_mistake_exits_2_with_no_traceback(populace, tmp_path):
    (tmp_path / "ada.yaml").write_text("name: Ada\ngrant: [x]")
    checked = populace("check", ".")
    assert checked.returncode == 2
    assert "ada.yaml:2: grant: unknown key. Did you mean `grants`?" in checked.stderr
    assert "Traceback" not in checked.stderr


def test_schema(populace):
    assert json.loads(populace("schema").stdout) == json_schema()
