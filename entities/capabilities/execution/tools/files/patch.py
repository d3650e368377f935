"""Applies a unified diff to one file's bytes, whole or not at all.

Models miscount, so a hunk is placed by its text, and its line number only picks among equal places.
"""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from io import BytesIO

from entities.capabilities.execution.tools.files.edit import refuse_utf16
from entities.interface import ToolError

_HEADER = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+")
_MAX_HUNKS = 1000
_MAX_LINES = 1_000_000


@dataclass(slots=True)
class _Hunk:
    line: int | None
    """The first old line, counted from 1. For a hunk with no old lines, the line that it follows."""
    declared: int
    """How many old lines its header claims."""
    lines: list[tuple[bytes, bytes]] = field(default_factory=list)
    """Each line's sign and text. The sign is empty on a blank line, which may be context or only a gap."""
    unended: set[bytes] = field(default_factory=set)
    """The signs of the lines marked as having no line end."""

    def old(self) -> list[bytes]:
        return [text for sign, text in self.lines if sign != b"+"]


def apply(data: bytes | None, diff: str) -> bytes | None:
    """None stands for no file."""
    preamble, hunks = _parse(diff.encode())
    if data is None and any(hunk.old() for hunk in hunks):
        raise ToolError("There is no such file, and the diff does not make a new one.")
    if data and any(line.startswith(b"--- /dev/null") for line in preamble):
        raise ToolError("The diff makes a new file, but the file exists.")
    data = data or b""
    refuse_utf16(data)
    if data.count(b"\n") > _MAX_LINES:
        raise ToolError(f"The file has over {_MAX_LINES:,} lines. Use edit_file.")
    bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    lines = BytesIO(data[len(bom) :]).readlines()
    ended = not lines or lines[-1].endswith(b"\n")
    if not ended:
        lines[-1] += _ending(lines[-2:-1])
    bare = [_bare(line) for line in lines]
    out: list[bytes] = []
    done = drift = 0
    for number, hunk in enumerate(hunks, 1):
        at = _place(bare, hunk, done, drift, number)
        if hunk.line and hunk.old():
            drift = at - (hunk.line - 1)
        out += lines[done:at]
        ending = _ending(lines[max(0, at - 1) : at + 1])
        for sign, text in hunk.lines:
            if sign == b"+":
                out.append(text + ending)
            else:
                out += [] if sign == b"-" else [lines[at]]
                ending = _ending([lines[at]])
                at += 1
        done = at
        if at == len(lines) and hunk.unended:
            ended = hunk.unended == {b"-"}
    out += lines[done:]
    if out and not ended:
        out[-1] = _bare(out[-1])
    if any(line.startswith(b"+++ /dev/null") for line in preamble):
        if out:
            raise ToolError("The diff removes the file, but the file has lines that the diff does not list.")
        return None
    return bom + b"".join(out)


def _parse(diff: bytes) -> tuple[list[bytes], list[_Hunk]]:
    lines = [_bare(line) for line in BytesIO(diff)]
    preamble: list[bytes] = []
    hunks: list[_Hunk] = []
    for at, line in enumerate(lines):
        if line.startswith(b"@@"):
            header = _HEADER.match(line)
            hunks.append(_Hunk(int(header[1]), int(header[2] or 1)) if header else _Hunk(None, 0))
        elif not hunks:
            preamble.append(line)
        elif _starts_file(lines[at : at + 3], hunks[-1]):
            raise ToolError("The diff covers more than one file. Send one call for each.")
        elif line.startswith(b"\\") and hunks[-1].lines:
            hunks[-1].unended.add(hunks[-1].lines[-1][0])
        elif line[:1] in b" +-":
            hunks[-1].lines.append((line[:1], line[1:].removeprefix(BOM_UTF8)))
        elif not line.startswith((b"```", b"*** End")):
            raise ToolError(f"Line {at + 1} of the diff must start with a space, + or -.")
    for hunk in hunks:
        while hunk.lines and not hunk.lines[-1][0]:
            hunk.lines.pop()
    if not any(sign in (b"+", b"-") for hunk in hunks for sign, _ in hunk.lines):
        raise ToolError(
            "The diff changes nothing. It needs a line like `@@ -3,2 +3,2 @@`, then + or - lines."
        )
    if len(hunks) > _MAX_HUNKS:
        raise ToolError(f"The diff has over {_MAX_HUNKS} hunks. Split it.")
    return preamble, hunks


def _starts_file(lines: list[bytes], before: _Hunk) -> bool:
    """Removing `-- a` and adding `++ b` looks the same, so this goes by whether the hunk before is complete."""
    starts = [line[:4] for line in lines]
    return lines[0].startswith(b"diff ") or (
        starts == [b"--- ", b"+++ ", b"@@ -"] and len(before.old()) + 1 != before.declared
    )


def _place(bare: list[bytes], hunk: _Hunk, start: int, drift: int, number: int) -> int:
    old = hunk.old()
    if not old:
        if not bare:
            return 0
        if hunk.line is None or not start <= hunk.line + drift <= len(bare):
            raise ToolError(
                f"Hunk {number} has no place in the file. Give it a few unchanged lines as context."
            )
        return hunk.line + drift
    expected = (hunk.line or 0) - 1 + drift
    if hunk.line and expected >= start and bare[expected : expected + len(old)] == old:
        return expected
    places = [
        at
        for at in range(start, len(bare) - len(old) + 1)
        if bare[at] == old[0] and bare[at + len(old) - 1] == old[-1] and bare[at : at + len(old)] == old
    ]
    if not places:
        first = old[0][:80].decode(errors="replace")
        raise ToolError(
            f"Hunk {number}, which starts at {first!r}, does not match the file or is out of order. "
            "Nothing was changed. Read the file and copy its lines exactly."
        )
    if hunk.line is None and len(places) > 1:
        raise ToolError(f"Hunk {number} fits in {len(places)} places. Add line numbers or more context.")
    return min(places, key=lambda at: abs(at - expected))


def _bare(line: bytes) -> bytes:
    return line[:-2] if line.endswith(b"\r\n") else line.removesuffix(b"\n")


def _ending(lines: list[bytes]) -> bytes:
    return b"\r\n" if lines and lines[-1].endswith(b"\r\n") else b"\n"
