import asyncio
from contextlib import closing, suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from entities.capabilities.browser import proxy as module
from entities.capabilities.browser.proxy import Proxy
from entities.gates.addresses import Guard
from tests.support.websites import resolve_to_loopback

HELLO = b"\x05\x01\x00"


async def exchange(proxy, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", int((await proxy.start()).rpartition(":")[2]))
    with closing(writer), closing(proxy), suppress(ConnectionError):
        writer.write(sent)
        return await reader.read()


def to(name, port):
    return HELLO + b"\x05\x01\x00\x03" + bytes([len(name)]) + name.encode() + port.to_bytes(2)


async def test_a_name_is_judged_by_its_address_and_traffic_is_bounded(monkeypatch):
    def answer(reader, writer):
        writer.write(b"welcome")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        guard = Guard(["open.test"], resolve_to_loopback)
        assert (await exchange(Proxy(guard), to("open.test", port))).endswith(b"welcome")
        assert (await exchange(proxy := Proxy(guard), to("closed.test", port)))[2:4] == b"\x05\x02"
        assert "not at a public address" in str(proxy.problems["closed.test"])
        monkeypatch.setattr(module, "MAX_BYTES", 3)
        assert b"welcome" not in await exchange(proxy := Proxy(guard), to("open.test", port))
        assert "moved more than" in str(proxy.problems["open.test"])
    await exchange(proxy := Proxy(guard), to("open.test", port))
    assert "can't be reached" in str(proxy.problems["open.test"])


@settings(max_examples=30)
@given(
    st.sampled_from([b"", HELLO, HELLO + b"\x05\x01\x00", HELLO + b"\x05\x01\x00\x03"]),
    st.binary(max_size=30),
)
def test_any_bytes_are_a_request_or_are_dropped(start, rest):
    async def read():
        reader, answered = asyncio.StreamReader(), []
        reader.feed_data(start + rest)
        reader.feed_eof()
        writer = type("Writer", (), {"write": answered.append})
        with suppress(ValueError, EOFError):
            host, port = await module._handshake(reader, writer)
            assert host.isascii() and 0 <= port < 2**16 and answered == [b"\x05\x00"]

    asyncio.run(read())
