"""Keeps the head and the tail of a stream of any length."""

import re

_LAST_WORD = re.compile(rb"(?<=\s)\S{1,200}\Z")
_FIRST_WORD = re.compile(rb"\A\S{1,200}(?=\s)")


class Output:
    def __init__(self, max_bytes: int) -> None:
        self._head_room = max_bytes // 2
        self._tail_room = max_bytes - self._head_room
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._head_room - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._tail_room]

    def text(self) -> str:
        if self.size == len(self._head) + len(self._tail):
            return (self._head + self._tail).decode(errors="replace")
        # Cut between words: half of a secret would pass the redactor.
        head, tail = _LAST_WORD.sub(b"", self._head), _FIRST_WORD.sub(b"", self._tail)
        gap = f"\n[{self.size - len(head) - len(tail):,} bytes left out. To read them, send the output to a file]\n"
        return head.decode(errors="replace") + gap + tail.decode(errors="replace")
