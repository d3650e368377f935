"""Fixtures for an executor's desktop: a window on an Xvfb, a session bus, and mac.js in the place of a Mac."""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from jeepney import MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.asyncio import open_dbus_connection
from jeepney.low_level import HeaderFields

from entities.capabilities.execution.executor.server import serving
from populace.testing import calls, eventually
from tests.support.programs import need

CONFIG = """<busconfig><type>session</type><listen>unix:dir={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""

ANSWERS = {
    "GetServerInformation": ("ssss", ("test", "populace", "1", "1.2")),
    "GetCapabilities": ("as", (["body", "body-markup", "sound"],)),
    "Notify": ("u", (1,)),
}


PROGRAMS = ("osascript", "security", "say", "sips", "afplay", "screencapture", "pmset", "system_profiler")


class Desk:
    """An Entity, and an executor whose environment the fleet does not share."""

    def __init__(self, stage, root, stack):
        self.stage, self._root, self._stack = stage, root, stack
        self.workspace = root / "ada"

    async def executor(self, confined=False, **environ):
        """It takes the place of the one before."""
        await self._stack.aclose()
        self.stage.site.environ["EXECUTOR_TOKEN"] = token = "the-executors-token"
        server = serving(
            self._root, token, self.stage.site.environ | environ, confined=confined, host="127.0.0.1", port=0
        )
        port = await self._stack.enter_async_context(server)
        return {"execution": {"base_url": f"http://127.0.0.1:{port}"}}

    async def ok(self, tool, /, **arguments):
        result = await self.stage.use(tool, **arguments)
        assert not result["is_error"], result["text"]
        return self.read(result)

    async def error(self, tool, /, **arguments):
        self.stage.will(calls(tool, **arguments), "done")  # `stage.use` takes `to` for itself
        await self.stage.send()
        result = (await self.stage.events("tool_result"))[-1]
        assert result["is_error"], result["text"]
        return result["text"]

    async def ask(self, tool, /, **arguments):
        self.stage.will(calls(tool, **arguments), "done")
        self._waiting = await self.stage.send(wait=0)
        return await self.stage.question()

    async def decide(self, question, decision="approve"):
        await self.stage.api("POST", f"/api/approvals/{question['id']}", {"decision": decision})
        assert (await self.stage.outcome(self._waiting))["status"] == "done"
        return (await self.stage.events("tool_result"))[-1]

    @staticmethod
    def read(result):
        text = result["text"].removeprefix("<untrusted>\n").removesuffix("\n</untrusted>")
        return json.loads(text) if text.startswith("{") else text


@pytest.fixture
async def desk(stage, tmp_path):
    if sys.platform != "linux":
        pytest.skip("elsewhere these would reach the real desktop")
    async with AsyncExitStack() as stack:
        yield Desk(stage, tmp_path / "executor", stack)


class Window:
    """White, 400 by 300, at (100, 50) of a black screen."""

    def __init__(self, display, log):
        self.display, self._log, self._seen = display, log, 0

    def forget(self):
        self._seen = len(self._log.read_bytes())

    def events(self, pattern):
        return re.findall(pattern, self._log.read_bytes()[self._seen :].decode(errors="replace"))

    def buttons(self):
        found = self.events(r"Button(\w+) event.*\n.*root:\((\d+),(\d+)\).*\n.*button (\d+)")
        return [(kind, int(x), int(y), int(button)) for kind, x, y, button in found]

    def typed(self):
        found = self.events(r"KeyPress event(?:.+\n)+? +XLookupString gives \d+ bytes: \(([0-9a-f ]+)\)")
        return bytes.fromhex(" ".join(found)).decode()


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    log, xev = tmp_path_factory.mktemp("xev") / "log", need("xev")
    # Left to choose, Xvfb could take over the socket of a display in another network namespace.
    number = 1000 + os.getpid() % 20_000
    argv = [need("Xvfb"), f":{number}", "-displayfd", "1", "-screen", "0", "2560x1440x24", "-noreset"]
    with (
        subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
        log.open("wb") as out,
    ):
        try:
            env = {"DISPLAY": f":{int(server.stdout.readline())}", "LC_ALL": "C.UTF-8"}
            with subprocess.Popen([xev, "-geometry", "400x300+100+50"], stdout=out, env=env) as program:
                yield Window(env["DISPLAY"], log)
                program.terminate()
        finally:
            server.terminate()


@pytest.fixture
async def window(screen):
    screen._seen = 0
    await eventually(lambda: screen.events("Expose event"))
    screen.forget()
    return screen


@pytest.fixture(scope="module")
def bus():
    need("notify-send")
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/bus.conf", "w") as config:
        print(CONFIG.format(folder), file=config, flush=True)
        argv = [need("dbus-daemon"), f"--config-file={config.name}", "--print-address", "--nofork"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as daemon:
            yield daemon.stdout.readline().strip()
            daemon.terminate()


@pytest.fixture
async def shown(bus):
    connection, shown = await open_dbus_connection(bus), []
    await connection.send(message_bus.RequestName("org.freedesktop.Notifications"))
    while (await connection.receive()).header.message_type != MessageType.method_return:
        pass

    async def serve():
        while call := await connection.receive():
            member = call.header.fields.get(HeaderFields.member)
            if member == "Notify":
                app, _, _, title, body, _, hints, _ = call.body
                shown.append(
                    {"app": app, "title": title, "body": body} | {k: v for k, (_, v) in hints.items()}
                )
            if member in ANSWERS:
                await connection.send(new_method_return(call, *ANSWERS[member]))

    serving = asyncio.create_task(serve())
    yield shown
    serving.cancel()
    await connection.close()


class Mac:
    def __init__(self, home, programs):
        self.home, self.environ = home, {"HOME": str(home), "PATH": str(programs), "TZ": "Europe/Berlin"}

    @property
    def calls(self):
        file = self.home / "calls"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def effects(self):
        return self.calls[-1]["effects"]


@pytest.fixture
def mac(tmp_path):
    home, programs = tmp_path / "mac", tmp_path / "programs"
    home.mkdir()
    programs.mkdir()
    (programs / "mac.js").write_text(f"#!{need('node')}\n{Path(__file__).with_name('mac.js').read_text()}")
    (programs / "mac.js").chmod(0o755)
    for name in PROGRAMS:
        (programs / name).symlink_to("mac.js")
    return Mac(home, programs)
