"""A PDF's text, page by page. pypdf reads it in a child process, which runs this file."""

import re
from collections.abc import Sequence
from io import BytesIO
from itertools import groupby
from typing import TYPE_CHECKING, Any

from entities.capabilities.web.child import Declined, serve

if TYPE_CHECKING:
    from pypdf import PageObject

SCRIPT = __file__
MAX_PAGES_PER_CALL = 50
MAX_TITLE_CHARS = 200

_RANGE = re.compile(r"([0-9]{1,7})(?:\s*([-–])\s*([0-9]{1,7})?)?")
_SCAN = "[No text, only a picture: probably a scan.]"


def ranges_in(text: str) -> list[tuple[int, int | None]]:
    """The first and last page of each part of `1-3, 7, 10-`. Raises `ValueError`."""
    ranges = []
    for part in ["1-"] if text.strip().lower() in ("", "all") else text.split(","):
        if match := _RANGE.fullmatch(part.strip()):
            first = int(match[1])
            last = int(match[3]) if match[3] else None if match[2] else first
            if first >= 1 and (last is None or first <= last):
                ranges.append((first, last))
                continue
        raise ValueError("expected pages counted from 1, such as 1-3,7,10-")
    return ranges


def chosen(text: str, count: int) -> list[int]:
    """In the document's order. A range may run past the end, but not start there."""
    pages: set[int] = set()
    for first, last in ranges_in(text):
        if first > count:
            raise Declined(f"There is no page {first}. The last page is {count}.")
        pages.update(range(first, min(last or count, count) + 1))
    return sorted(pages)


def spelled(pages: Sequence[int]) -> str:
    runs = ([page for _, page in run] for _, run in groupby(enumerate(pages), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _answer(call: dict[str, Any], data: bytes) -> tuple[str, str]:
    """A heading, and as many whole pages as fit in `room` characters, or else one."""
    from pypdf import PdfReader
    from pypdf.errors import PyPdfError

    if b"%PDF-" not in data[:1024]:
        raise Declined("This is not a PDF." if data else "The file is empty.")
    try:
        reader = PdfReader(BytesIO(data))
        # One that only restricts printing or copying opens with the empty password.
        if reader.is_encrypted and not (reader.decrypt(call["password"]) or reader.decrypt("")):
            raise Declined(
                "That password does not open this PDF."
                if call["password"]
                else "This PDF is protected by a password. Ask for it, and pass it as `password`."
            )
        count = len(reader.pages)
        title = " ".join(str((reader.metadata and reader.metadata.title) or "").split())
    except (PyPdfError, NotImplementedError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise Declined(f"This PDF is damaged, or of a kind that can't be read: {str(error)[:200]}") from None
    if not count:
        raise Declined("This PDF has no pages.")

    pages, room = chosen(call["pages"], count), call["room"]
    parts: list[str] = []
    for number in pages[:MAX_PAGES_PER_CALL]:
        part = f"--- Page {number} ---\n{_text(reader.pages[number - 1])}\n\n"
        if (room := room - len(part)) < 0 and parts:
            break
        parts.append(part)
    heading = [f"title: {title[:MAX_TITLE_CHARS]}"] if title else []
    heading.append(f"pages: {spelled(pages[: len(parts)])} of {count}")
    if rest := pages[len(parts) :]:
        heading.append(f'For the pages after these, call again with pages="{spelled(rest)}".')
    if any(_SCAN in part for part in parts):
        heading.append("Some pages are scans. read_pdf does no OCR, so it can't read what they show.")
    return "\n".join(heading) + "\n\n", "".join(parts).rstrip()


def _text(page: "PageObject") -> str:
    try:
        text = page.extract_text().replace("\0", "").strip()
        return text or (_SCAN if len(page.images) else "[No text.]")
    except MemoryError:
        raise
    except Exception as error:  # one bad page must not cost the others
        return f"[This page is damaged or too large, and can't be read: {str(error)[:100]}]"


if __name__ == "__main__":
    serve(_answer)
