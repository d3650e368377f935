"""A document as Markdown. anydoc reads it in a child process, which runs this file."""

from typing import Any

from entities.capabilities.web.child import Declined, serve

SCRIPT = __file__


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
    return text[:max_chars]


if __name__ == "__main__":
    serve(_answer)
