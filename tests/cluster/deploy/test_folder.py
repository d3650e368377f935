import os
import subprocess
from pathlib import Path

import pytest

from cluster.deploy import folder as folders
from cluster.deploy.folder import Folder
from entities.base.errors import ConfigError
from entities.base.home import Home
from entities.catalog.apply import apply
from tests.support.ray_cluster import BIN


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path / "home")).create()
    return home


@pytest.fixture
def files(tmp_path):
    (files := tmp_path / "files" / "tools").mkdir(parents=True)
    (files / "hello.py").write_text("print(1)")
    (files.parent / "ada.yaml").write_text("name: Ada")
    return files.parent


def read(files, home):
    return Folder.read([Path()], files, home)


@pytest.mark.parametrize("name", [".env", "tools/.env", ".ENV", "keys.env", ".env.local"])
def test_a_dotenv_is_refused_before_ray_is_looked_for(files, home, name):
    (files / name).write_text("KEY=sk-secret")
    env = {"POPULACE_HOME": str(home.root), "HOME": str(home.root), "RAY_ADDRESS": "http://127.0.0.1:1"}
    ran = subprocess.run(
        [BIN / "populace", "deploy", "."], cwd=files, env=env, capture_output=True, text=True
    )
    assert ran.returncode == 2
    assert f"The folder holds {name}" in ran.stderr
    assert "sk-secret" not in ran.stderr
    assert os.listdir(home.root) == []


def test_a_file_that_only_shows_which_secrets_to_set_is_taken(files, home):
    (files / ".env.example").write_text("KEY=")
    assert ".env.example" in read(files, home).files


def test_only_what_differs_is_copied_and_what_commands_made_stays(files, home):
    assert read(files, home).copy(home) == ["ada.yaml", "tools/hello.py"]
    (home.deployed / "tools" / "cache").write_text("made by a server")
    assert read(files, home).copy(home) == []
    (files / "tools" / "hello.py").write_text("print(2)")
    assert read(files, home).copy(home) == ["tools/hello.py"]
    assert (home.deployed / "tools" / "hello.py").read_text() == "print(2)"

    (files / "tools" / "hello.py").unlink()
    (folder := read(files, home)).copy(home)
    assert (home.deployed / "tools" / "hello.py").exists()
    assert folder.dropped(home) == ["tools/hello.py"]
    folder.prune(home)
    assert os.listdir(home.deployed / "tools") == ["cache"]


def test_a_link_that_becomes_a_folder_is_not_written_through(files, home, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (files / "data").symlink_to(outside)
    read(files, home).copy(home)
    (files / "data").unlink()
    (files / "data").mkdir()
    (files / "data" / "notes").write_text("text")
    (folder := read(files, home)).copy(home)
    folder.prune(home)
    assert (home.deployed / "data" / "notes").read_text() == "text"
    assert os.listdir(outside) == []


def test_a_path_from_elsewhere_brings_its_own_folder_and_never_the_home(files, tmp_path):
    (home := Home(files / "state")).create()
    home.write("token", "secret")
    (start := tmp_path / "start").mkdir()
    assert Folder.read([files], start, home).files == ["ada.yaml", "tools/hello.py"]


def test_a_folder_that_is_too_large_is_refused(files, home, monkeypatch):
    monkeypatch.setattr(folders, "MAX_BYTES", 10)
    with pytest.raises(ConfigError, match="only the fleet's files"):
        read(files, home)


async def test_a_relative_workspace_starts_from_the_entitys_folder(stage, files):
    home = stage.site.home
    (files / "ada.yaml").write_text(
        f"name: Ada\ninference: {stage.inference}\ngrants: [files]\n"
        f"tools: {{execution: {{allow_local: true, workspace_dir: ./work}}}}"
    )
    await apply(stage.site.store, read(files, home).bundle)
    await stage.use("write_file", path="note", content="text")
    assert (home.folder("ada") / "work" / "note").read_text() == "text"
