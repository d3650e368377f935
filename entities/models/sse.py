"""Server-sent events, parsed a network chunk at a time."""

from codecs import BOM_UTF8


class EventParser:
    """Yields each event's data. Names are dropped: both APIs repeat them in the data."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:  # a CRLF may be split between two chunks
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            self._partial += chunk
            return []
        lines = (bytes(self._partial) + chunk[:end]).removeprefix(BOM_UTF8).splitlines()
        self._partial = bytearray(chunk[end:])
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"error:"):  # older llama.cpp
                self._data.append(b'{"error":%b}' % line[6:])
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events

    def close(self) -> list[bytes]:
        """The last event of a server that leaves out the final blank line."""
        return self.feed(b"\n\n\n")


class LineParser:
    """Yields each line, for a stream with one JSON object on a line."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [bytes(line) for line in lines if line.strip()]

    def close(self) -> list[bytes]:
        return self.feed(b"\n")
