"""The text in a file that a person saved."""

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1251", "cp932", "gb18030")
"""What Windows and Excel save. With Windows-1250 among them, `£3` and `Muñoz` would be misread."""


def decoded(data: bytes) -> str | None:
    """None if it is not text."""
    from chardet import detect

    encoding = detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    text = data.decode(encoding or "utf-8", "replace")  # it takes a log with control codes for binary
    return None if "\0" in text or (not encoding and "\ufffd" in text) else text
