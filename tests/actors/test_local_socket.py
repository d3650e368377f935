import asyncio
import stat
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.local_socket import SocketClient, _End, listening


class Actor:
    def __init__(self):
        self.released = asyncio.Event()

    async def watch(self, value, wait=False):
        if wait:
            await self.released.wait()
        return value

    async def nudge(self):
        raise LookupError("no")


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        yield Path(folder, "line")


async def test_calls_overlap_and_each_gets_its_own_answer(path):
    async with listening(path, actor := Actor()):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        line = await SocketClient.open(path)
        dropped, slow = (asyncio.ensure_future(line.call("watch", n, wait=True)) for n in (1, 2))
        assert await line.call("watch", "é" * 1_000_000) == "é" * 1_000_000
        with pytest.raises(LookupError):
            await line.call("nudge")
        dropped.cancel()
        actor.released.set()
        assert (await slow, await line.call("watch", 3)) == (2, 3)
    assert await SocketClient.open(path) is None


async def test_a_line_that_breaks_fails_its_calls(path):
    async def hang_up(reader, writer):
        await reader.read(1)
        writer.close()

    async with await asyncio.start_unix_server(hang_up, path):
        line = await SocketClient.open(path)
        for _ in range(2):
            with pytest.raises(ConnectionError):
                await line.call("nudge")


async def test_an_actor_that_cannot_listen_goes_on_without_a_line(path):
    async with listening(path / "missing", Actor()):
        assert await SocketClient.open(path / "missing") is None


@given(st.lists(st.binary(max_size=300), max_size=4), st.integers(1, 40))
def test_frames_are_the_same_however_the_stream_is_cut(values, size):
    taken, sent = [], bytearray()
    end = _End(lambda *frame: taken.append(frame))
    end.connection_made(SimpleNamespace(is_closing=lambda: False, write=sent.extend))

    async def send_all():
        for frame in enumerate(values):
            end.send(*frame)
        await asyncio.sleep(0)

    asyncio.run(send_all())
    for at in range(0, len(sent), size):
        end.data_received(bytes(sent[at : at + size]))
    assert taken == list(enumerate(values))
