"""The stdio transport. Unlike the SDK's, its child dies with this process, and says why when it dies first."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from entities.capabilities.execution.tether import tethered
from entities.capabilities.mcp.endpoint import MAX_MESSAGE_BYTES, Endpoint
from entities.interface import ConfigError

log = logging.getLogger(__name__)

Streams = tuple[ObjectReceiveStream[SessionMessage | Exception], ObjectSendStream[SessionMessage]]

EXIT_SECONDS = 1.0
"""What a server gets to leave by itself once its input is closed."""

_KEPT_LINES = 40
_KEPT_LINE_CHARS = 500


class Child:
    def __init__(self, endpoint: Endpoint, label: str, redact: Callable[[str], str]) -> None:
        self._endpoint, self._label, self._redact = endpoint, label, redact
        self._printed: deque[str] = deque(maxlen=_KEPT_LINES)
        self.ending: str | None = None
        """Why it stopped, if that was its own doing."""

    @property
    def printed(self) -> str:
        """The end of its stderr, and of what it wrote on stdout that was no message."""
        return "\n".join(self._printed)

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Streams]:
        endpoint = self._endpoint
        try:
            process = await anyio.open_process(
                tethered(list(endpoint.argv)), env=endpoint.env, cwd=endpoint.cwd, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise ConfigError(f"It could not be started: {error}") from None
        assert process.stdin and process.stdout and process.stderr
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        # Outside the task group, so that a dying server's last words are still read while that is cancelled.
        stderr = asyncio.create_task(self._read_stderr(process.stderr))
        try:
            async with incoming, outgoing, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, process.stdout, received)
                tasks.start_soon(self._write, to_send, process.stdin)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._stop(process, stderr)

    async def _stop(self, process: Process, stderr: asyncio.Task[None]) -> None:
        assert process.stdin
        with anyio.move_on_after(EXIT_SECONDS), suppress(OSError, anyio.BrokenResourceError):
            await process.stdin.aclose()
            await process.wait()
        if self.ending and process.returncode:
            code = process.returncode
            self.ending = f"It exited with code {code}." if code > 0 else f"It was killed by signal {-code}."
        with suppress(ProcessLookupError):
            process.terminate()  # the tether then ends the whole tree, by force if need be
        await asyncio.wait([stderr], timeout=15)
        stderr.cancel()
        with anyio.move_on_after(15):
            await process.aclose()

    async def _read(
        self, stdout: ByteReceiveStream, received: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        lines = BufferedByteReceiveStream(stdout)
        async with received:
            try:
                while True:
                    line = (await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)).decode(
                        "utf-8-sig", "replace"
                    )
                    try:
                        message = _parse(line)
                    except (ValueError, RecursionError):
                        self._note(line)
                    else:
                        await received.send(SessionMessage(message))
            except anyio.IncompleteRead:
                self.ending = "It exited, or closed its output."
            except anyio.DelimiterNotFound:
                self.ending = f"It sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB."
            except anyio.BrokenResourceError:
                pass  # the session is closing

    async def _write(self, to_send: ObjectReceiveStream[SessionMessage], stdin: ByteSendStream) -> None:
        async with to_send:
            async for sent in to_send:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                with suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):  # `_read` tells
                    await stdin.send(line.encode())

    async def _read_stderr(self, stderr: ByteReceiveStream) -> None:
        rest = b""
        async for chunk in stderr:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                self._note(line.decode(errors="replace"))
            rest = rest[: 1 << 16]
        self._note(rest.decode(errors="replace"))

    def _note(self, line: str) -> None:
        if line := self._redact(line).rstrip()[:_KEPT_LINE_CHARS]:
            self._printed.append(line)
            log.info("%s: %s", self._label, line)


def _parse(line: str) -> JSONRPCMessage:
    """JavaScript that cuts a string in mid-emoji sends half a surrogate pair, which pydantic would refuse."""
    whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
    return jsonrpc_message_adapter.validate_json(whole, by_name=False)
