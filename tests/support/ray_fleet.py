"""A real fleet: `populace up` in its own process, with its own Ray, home and HOME."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from populace.testing import eventually
from tests.support.stage import Audience

BIN = Path(sys.executable).parent
_LIST_ACTORS = """
import json, ray
ray.init(address="auto", logging_level="ERROR", log_to_driver=False)
table = ray._private.state.actors().values()
print(json.dumps({actor["Name"]: actor["Pid"] for actor in table if actor["State"] == "ALIVE"}))
"""


class RayFleet(Audience):
    """`async with RayFleet(tmp_path, defaults={...}, env={...}) as fleet:` has all the methods of `Audience`."""

    def __init__(self, folder, *, defaults=None, env=None, arguments=("--no-dashboard",)):
        super().__init__()
        self.folder, self.home, self.log = folder, folder / "home", folder / "up.log"
        self.defaults, self.arguments = defaults or {}, arguments
        self._ray_folder = tempfile.mkdtemp(prefix="ray-", dir="/tmp")  # socket paths must be short
        (folder / "user").mkdir(exist_ok=True)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("POPULACE_", "RAY_", "OPENAI_", "ANTHROPIC_"))
        }
        self.env = inherited | {
            "HOME": str(folder / "user"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "POPULACE_HOME": str(self.home),
            "RAY_TMPDIR": self._ray_folder,
            **(env or {}),
        }
        self.process = None
        self._port = 0

    async def __aenter__(self):
        await self.model.__aenter__()
        try:
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        try:
            await self.close()
        finally:
            await self.model.__aexit__(None, None, None)

    async def close(self):
        try:
            if self.process.poll() is None:
                await self.stop()
        finally:
            self.kill_everything()
            if self.http:
                await self.http.aclose()
            shutil.rmtree(self._ray_folder, ignore_errors=True)

    def command(self):
        (files := self.folder / "files").mkdir(exist_ok=True)
        (files / "default.yaml").write_text(json.dumps({"inference": self.inference} | self.defaults))
        return [BIN / "populace", "up", files, "--port", str(self._port), *self.arguments]

    async def start(self, **options):
        with self.log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, env=self.env, **streams, **options
            )
        await eventually(
            lambda: "The fleet is up" in self.log.read_text() or self.process.poll() is not None, 240
        )
        assert self.process.poll() is None, self.log.read_text()
        if self.http:
            await self.http.aclose()
        self.connect(*((self.home / name).read_text().strip() for name in ("url", "token")))
        self._port = httpx.URL(self.url).port

    async def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return await asyncio.to_thread(self.process.wait, 90)

    def processes(self):
        """Every process of this fleet, orphans included. Each inherits its private RAY_TMPDIR."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process.environ().get("RAY_TMPDIR") == self._ray_folder
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        with suppress(psutil.Error):
            if self.process.poll() is None:  # a Ray worker overwrites its environment with its title
                found += psutil.Process(self.process.pid).children(recursive=True)
        return list(set(found))

    def kill_everything(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()

    async def run(self, *command, input=None):
        """Run a program as the fleet's user would, such as `await fleet.run("populace", "status")`."""
        env = self.env | self._ray_address()
        options = {"cwd": self.folder, "env": env, "capture_output": True, "text": True, "timeout": 180}
        return await asyncio.to_thread(subprocess.run, command, input=input or "", **options)

    def _ray_address(self):
        """Left to itself, Ray's client picks any cluster on the machine."""
        for process in self.processes() if self.process else ():
            with suppress(psutil.Error):
                for argument in process.cmdline():
                    if argument.startswith("--gcs-address="):
                        return {"RAY_ADDRESS": argument.partition("=")[2]}
        return {}

    async def actors(self):
        """The live actors' process ids, by name."""
        listed = await self.run(
            "env", "RAY_AUTH_MODE=token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", "python", "-c", _LIST_ACTORS
        )
        assert listed.returncode == 0, listed.stderr
        return json.loads(listed.stdout.splitlines()[-1])

    async def kill(self, name):
        """`kill -9` an actor, and return its process id."""
        if name.startswith("entity/"):
            pid = (await self.api("GET", f"/api/entities/{name.partition('/')[2]}"))["pid"]
        else:
            pid = (await self.actors())[name]
        os.kill(pid, signal.SIGKILL)
        return pid
