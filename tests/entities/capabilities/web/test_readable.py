import asyncio

import psutil
import pytest

from entities.capabilities.web import readable
from entities.capabilities.web.child import Unreadable
from entities.capabilities.web.readable import html_to_markdown

SLOW_PAGE = b"<html><body>" + b'<div><p>Text <a href="/x">link</a></p></div>' * 100_000


def parsers():
    return [child for child in psutil.Process().children() if readable.__file__ in _command(child)]


def _command(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


async def test_a_page_that_takes_too_long_is_stopped():
    with pytest.raises(Unreadable, match=r"more than 0\.2 seconds"):
        await html_to_markdown(SLOW_PAGE, "https://a.test/", max_seconds=0.2)
    assert not parsers()


@pytest.mark.parametrize("pause", [0, 0.01])  # with none, it is cancelled while it starts
async def test_cancelling_ends_the_parser(pause):
    task = asyncio.create_task(html_to_markdown(SLOW_PAGE, "https://a.test/"))
    async with asyncio.timeout(30):
        while not parsers():
            await asyncio.sleep(pause)
    task.cancel()
    assert (await asyncio.wait([task], timeout=45))[0] and task.cancelled()  # the parser's own alarm is later
    assert not parsers()


@pytest.mark.parametrize(
    ("html", "text"), [(b"<p>Open at nine.</p>", "Open at nine."), (b"Just words", "Just words"), (b"", "")]
)
async def test_a_fragment_is_read(html, text):
    assert await html_to_markdown(html, "https://a.test/") == text
