import os
import subprocess
import sys

import pytest

from entities.base.errors import UserError
from populace.menubar import app
from populace.menubar.launcher import Launcher
from populace.testing import eventually

# `up` less Ray: the real lock, and the address once the test allows it.
UP = """
import os, sys, time
from cluster.local_ray import sole_owner
from entities.base.home import Home
home = Home.of(os.environ)
home.create()
with sole_owner(home):
    while not home.read("ready"):
        time.sleep(0.01)
    home.write("url", f"http://127.0.0.1:{sys.argv[2]}")
    time.sleep(300)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("POPULACE_HOME", str(tmp_path))
    monkeypatch.setenv("POPULACE_TOKEN", "a/token")
    return tmp_path


def offered(launcher):
    return [title for title, action in app.choices(launcher).items() if action]


async def test_the_menu_starts_opens_and_stops_a_fleet(home, monkeypatch, request):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    (home / "url").write_text("http://127.0.0.1:1")
    os.utime(home / "url", (1, 1))
    (home / "up.lock").write_text(str(os.getpid()))  # of an earlier run, and the pid is in use again
    launcher = Launcher([], 7701, [sys.executable, "-c", UP])
    request.addfinalizer(launcher.quit)
    assert offered(launcher) == ["Start", "Settings…"]
    with pytest.raises(UserError, match="Start the fleet first"):
        launcher.settings()

    app.choices(launcher)["Start"]()
    await eventually(lambda: (home / "up.lock").read_text().strip() not in ("", str(os.getpid())))
    assert launcher.state() == "starting"
    (home / "ready").write_text("yes")
    await eventually(lambda: launcher.state() == "running")
    assert offered(launcher) == ["Stop", "Open Console", "Settings…", "Show Log"]
    app.choices(launcher)["Open Console"]()
    app.choices(launcher)["Settings…"]()
    assert opened == ["http://127.0.0.1:7701/#token=a%2Ftoken", "http://127.0.0.1:7701/#/settings"]

    onlooker = Launcher([home], 7702)
    onlooker.start()
    onlooker.quit()
    assert (onlooker.state(), onlooker.settings()) == ("running", home)

    app.choices(launcher)["Stop"]()
    await eventually(lambda: launcher.state() == "stopped")
    assert launcher.failure() is None


async def test_a_start_that_fails_says_why_once(home):
    (home / "ada.yaml").write_text("name: [")
    launcher = Launcher([home / "ada.yaml"], 0)
    launcher.start()
    failure = await eventually(launcher.failure, 120)
    assert "ada.yaml" in failure and "Exit code 2" in failure
    assert (launcher.state(), launcher.failure()) == ("stopped", None)


@pytest.mark.skipif(sys.platform == "darwin", reason="it would open the menu")
def test_elsewhere_the_command_says_that_it_needs_a_mac():
    code = "from populace.menubar.app import main; main()"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (
        2,
        "populace-menubar: This needs macOS. Use `populace up` here.\n",
    )
