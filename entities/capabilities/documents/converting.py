"""A document as Markdown. anydoc reads it in a child process, which runs this file."""

import re
from io import BytesIO
from typing import Any
from zipfile import ZipFile, is_zipfile

from entities.capabilities.web.child import Declined, serve

SCRIPT = __file__

_NOT_READ = {
    "headers and footers": (r"word/(header|footer)\d*\.xml", rb"<w:t[ >]"),
    "hidden rows and columns": (r"xl/worksheets/[^/]+\.xml", rb'<(row|col) [^<>]*hidden="(1|true)"'),
    "formulas that were saved with no value": (r"xl/worksheets/[^/]+\.xml", rb"</f>(<v ?/>|<v></v>)?</c>"),
}
"""What anydoc leaves out: the parts of the file that may hold it, and its sign there."""


def is_document(data: bytes) -> bool:
    """A ZIP file, Office's older container, RTF or PDF."""
    return data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF-"))


def _answer(max_chars: Any, data: bytes) -> str:
    import anydoc

    try:
        text = anydoc.to_markdown_bytes(data)
    except anydoc.EncryptedError:
        raise Declined("It is protected by a password.") from None
    except anydoc.NeedsOcrError:
        raise Declined("It has scanned pages, and there is no OCR.") from None
    except anydoc.ResourceLimitError:
        raise Declined("It is too large once unpacked.") from None
    except anydoc.UnsupportedError:
        raise Declined("It is an archive, or a document that is damaged or of an unknown kind.") from None
    except anydoc.ConvertError:
        raise Declined("It is damaged.") from None
    if not text.strip():
        raise Declined("It holds no text. Pictures in a document are not read.")
    missing = _missing(data)
    return (f"[Not shown: its {'; '.join(missing)}.]\n\n" * bool(missing) + text)[:max_chars]


def _missing(data: bytes) -> list[str]:
    if not is_zipfile(BytesIO(data)):
        return []
    with ZipFile(BytesIO(data)) as archive:
        return [
            what
            for what, (part, sign) in _NOT_READ.items()
            if any(
                re.fullmatch(part, name) and re.search(sign, archive.read(name))
                for name in archive.namelist()
            )
        ]


if __name__ == "__main__":
    serve(_answer)
