"""A process tree on this machine."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE
from typing import cast

from entities.capabilities.execution.interface import Command, Outcome, Process, Stop
from entities.capabilities.execution.output import Output
from entities.capabilities.execution.tether import tethered
from entities.interface import ToolError

FLOOD_BYTES = 512 * 2**20
"""Output past which a command is taken to be in a loop."""

_MAX_UNREAD_BYTES = 2**20
_MAX_UNSENT_BYTES = 64 * 2**20
_DRAIN_SECONDS = 5
"""Pipes close with the tree, unless the command handed them to a process outside it."""


class Child(Process, asyncio.SubprocessProtocol):
    _transport: asyncio.SubprocessTransport

    def __init__(self, command: Command, max_output_bytes: int) -> None:
        self._command = command
        self._streams = {1: Output(max_output_bytes), 2: Output(max_output_bytes)}
        self._unread = bytearray()
        self._readable = asyncio.Event()
        self._ended = asyncio.Event()
        self._stopped: Stop | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def launch(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], fds: Sequence[int] = ()
    ) -> None:
        stdin = self._command.stdin.encode()
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *tethered(list(argv)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=cwd,
            env=env,
            pass_fds=fds,
            start_new_session=True,
        )
        if not self._stdin.is_closing():
            self._stdin.write(stdin)
            if not self._command.interactive:
                self._stdin.close()

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    async def wait(self, seconds: float | None = None) -> Outcome:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()
        code = None if self.running else self._transport.get_returncode()
        if code is not None and code < 0:
            code = 128 - code
        stopped = None if self.running else self._stopped
        return Outcome(code, self._streams[1].text(), self._streams[2].text(), stopped)

    async def kill(self) -> Outcome:
        self.stop("killed")
        return await self.wait()

    def stop(self, why: Stop) -> None:
        if self._stopped is None and self._transport.get_returncode() is None:
            self._stopped = why
            # Not `terminate`, which may collect the exit code before the event loop does.
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    async def send(self, data: bytes) -> None:
        if self._stdin.is_closing() or self._stdin.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            raise ToolError("The process no longer reads its input.")
        self._stdin.write(data)

    async def receive(self) -> bytes:
        await self._readable.wait()
        data = bytes(self._unread)
        self._unread.clear()
        if self.running:
            self._readable.clear()
            self._stdout.resume_reading()
        return data

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(1))
        if self._command.timeout is not None:
            self._timer = asyncio.get_running_loop().call_later(self._command.timeout, self.stop, "timeout")

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1 and self._command.interactive:
            self._unread += data
            self._readable.set()
            if len(self._unread) > _MAX_UNREAD_BYTES and self._transport.get_returncode() is None:
                self._stdout.pause_reading()
        else:
            self._streams[fd].add(data)
            if self._streams[fd].size > FLOOD_BYTES:
                self.stop("flood")

    def process_exited(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._stdout.resume_reading()
        if self.running:
            self._timer = asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._transport.close()
        self._ended.set()
        self._readable.set()
