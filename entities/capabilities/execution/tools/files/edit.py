"""Replaces text in a file's bytes. A line end matches either kind, and no other byte changes."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import islice

from entities.capabilities.execution.tools.files.review import nearest
from entities.capabilities.execution.workspace import MAX_FILE_BYTES
from entities.interface import ToolError

_MAX_PLACES = 10_000
_LINE_END = rb"(?:\r\n|(?<!\r)\n)"


def refuse_utf16(data: bytes) -> None:
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise ToolError("The file is UTF-16. Convert it first, as with `iconv -f UTF-16 -t UTF-8`.")


def _line_end_near(data: bytes, at: int) -> bytes:
    """How the line at this offset ends, or else the one before."""
    end = found if (found := data.find(b"\n", at)) >= 0 else data.rfind(b"\n")
    return b"\r\n" if end > 0 and data[end - 1 : end] == b"\r" else b"\n"


def replace(data: bytes, old: str, new: str, everywhere: bool = False) -> bytes:
    refuse_utf16(data)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    # What they share at either end is matched but not rewritten, so it keeps its own line ends.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    pieces = old[:head], old[head : len(old) - tail], old[len(old) - tail :]
    pattern = re.compile(
        b"".join(b"(%b)" % _LINE_END.join(map(re.escape, p.encode().split(b"\n"))) for p in pieces)
    )
    middle = new[head : len(new) - tail].encode()
    if not (first := pattern.search(data)):
        near = nearest(data, old)
        advice = f" The nearest lines are:\n{near}" if near else " Read the file first."
        raise ToolError(
            f"`old` is not in the file. Copy it exactly, with its spaces and no line numbers.{advice}"
        )
    if not everywhere and (second := pattern.search(data, first.start() + 1)):
        one, two = (data.count(b"\n", 0, match.start()) + 1 for match in (first, second))
        raise ToolError(
            f"`old` is in the file more than once, first on lines {one} and {two}. Add some of the text "
            "around it, or set replace_all."
        )

    if (places := sum(1 for _ in islice(pattern.finditer(data), _MAX_PLACES + 1))) > _MAX_PLACES:
        raise ToolError(f"`old` is in the file over {_MAX_PLACES:,} times. Change it with a command.")
    if places * len(middle) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES:,} bytes.")

    def rewritten(match: re.Match[bytes]) -> bytes:
        ending = _line_end_near(data, match.start(2)) if b"\n" in middle else b"\n"
        return match[1] + middle.replace(b"\n", ending) + match[3]

    return pattern.sub(rewritten, data)


def _shared(one: str, other: str) -> int:
    """How many characters they start with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
