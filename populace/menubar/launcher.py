"""What the menu shows and does. Nothing here waits, since it runs on the menu's only thread."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from entities.base.errors import UserError
from entities.base.home import Home
from populace import sign_in

State = Literal["stopped", "starting", "running", "stopping"]

UP = (sys.executable, "-m", "populace", "up")
_LAST_LINES = 8


class Launcher:
    """It also sees, and can stop, a fleet that `populace up` started from the same home."""

    def __init__(self, paths: Sequence[Path], port: int, up: Sequence[str] = UP) -> None:
        self._home = Home.of(os.environ)
        self._paths = [path.absolute() for path in paths]
        self._argv = [*up, "--port", str(port), *map(str, self._paths)]
        self._child: subprocess.Popen[bytes] | None = None
        self._stopping: int | None = None
        self.log = self._home.root / "menubar.log"

    def state(self) -> State:
        owner = self._owner()
        if (pid := owner or self._living_child()) is None:
            return "stopped"
        if pid == self._stopping:
            return "stopping"
        # `up` takes its lock first, and writes its address once the fleet answers.
        return "running" if owner and self._written("url") >= self._written("up.lock") else "starting"

    def start(self) -> None:
        if self.state() != "stopped":
            return
        try:
            self._home.create()
            with self.log.open("wb") as log:
                self._child = subprocess.Popen(
                    self._argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
        except OSError as error:
            raise UserError(f"The fleet can't be started: {error}") from None
        self._stopping = None

    def stop(self) -> None:
        self._terminate(self._owner() or self._living_child())

    def quit(self) -> None:
        """Stops only a fleet that it started."""
        self._terminate(self._living_child())

    def failure(self) -> str | None:
        """Once, after a fleet that it started has ended unasked: its last words."""
        if self._child is None or self._living_child():
            return None
        child, self._child = self._child, None
        if child.returncode == 0 or child.pid == self._stopping:
            return None
        lines = self.log.read_text(errors="replace").splitlines()[-_LAST_LINES:]
        return "\n".join([*lines, f"Exit code {child.returncode}. All of its output is in {self.log}"])

    def console(self) -> str:
        return sign_in.link(self._url())

    def settings(self) -> Path | str:
        """The first file or folder that the fleet starts from, or with none the console's Settings."""
        return self._paths[0] if self._paths else f"{self._url()}/#/settings"

    def _url(self) -> str:
        if self.state() != "running" or not (url := self._home.read("url")):
            raise UserError("Start the fleet first.")
        return url

    def _owner(self) -> int | None:
        """The `up` that holds the home. Trying its lock could turn away one that is just starting."""
        with suppress(ValueError, psutil.Error):
            process = psutil.Process(int(self._home.read("up.lock") or ""))
            lock = (self._home.root / "up.lock").resolve()
            if any(Path(file.path) == lock for file in process.open_files()):  # else the pid was reused
                return process.pid
        return None

    def _living_child(self) -> int | None:
        return self._child.pid if self._child and self._child.poll() is None else None

    def _terminate(self, pid: int | None) -> None:
        if pid:
            self._stopping = pid
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).terminate()

    def _written(self, name: str) -> int:
        try:
            return (self._home.root / name).stat().st_mtime_ns
        except FileNotFoundError:
            return 0
