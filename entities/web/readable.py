"""Turns a web page into text for a model.

HTML is read by trafilatura in a child process, which runs this file. A page decides how long that takes,
and a thread could not be stopped. The Entity's process is also spared the parser's memory.
"""

import asyncio
import os
import sys
from contextlib import suppress

MAX_SECONDS = 30


class Unreadable(Exception):
    """The page could not be turned into text in time."""


async def html_to_markdown(html: bytes, url: str, max_seconds: float = MAX_SECONDS) -> str:
    """The page's title and main text, with absolute links. Empty if it has none."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", __file__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    try:
        text, _ = await asyncio.wait_for(child.communicate(url.encode() + b"\n" + html), max_seconds)
    except TimeoutError:
        raise Unreadable(f"took more than {max_seconds:g} seconds") from None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()
    if child.returncode:
        raise Unreadable(f"failed with exit status {child.returncode}")
    return text.decode()


def _extract(html: bytes, url: str) -> str:
    import trafilatura

    # A bare fragment is not taken for HTML until it is wrapped.
    tree = trafilatura.load_html(html)
    if tree is None:
        tree = trafilatura.load_html(b"<html><body>" + html)
    if tree is None:
        return ""
    title = " ".join((tree.findtext("head/title") or "").split())
    text = (
        trafilatura.extract(tree, url, output_format="markdown", include_links=True, favor_recall=True) or ""
    )
    return f"# {title}\n\n{text}" if title and text and title not in text.partition("\n")[0] else text


if __name__ == "__main__":
    import signal

    signal.alarm(2 * MAX_SECONDS)  # ends this process even if its parent was killed
    page_url = sys.stdin.buffer.readline().decode().strip()
    sys.stdout.buffer.write(_extract(sys.stdin.buffer.read(), page_url).encode(errors="replace"))
