"""The nearest bit strings by Hamming distance, for many strings at once.

They are kept sideways: one integer for each position, whose bit n belongs to string n. An operation on two such
integers then does the same step for every string, some twenty times faster than a loop over the strings.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

from entities.capabilities.memory.index import newest_first

_AS_DIGIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]


class Planes:
    def __init__(self) -> None:
        self._planes: defaultdict[tuple[int, int], int] = defaultdict(int)

    def put(self, strings: Mapping[int, bytes]) -> None:
        if not strings:
            return
        numbers, width = range(max(strings), min(strings) - 1, -1), max(map(len, strings.values()))
        table = b"".join(strings.get(number, b"").ljust(width, b"\0") for number in numbers)
        others = ~(int(bytes(b"01"[number in strings] for number in numbers), 2) << numbers[-1])
        for at in range(width):
            column = table[at::width]
            for bit, as_digit in enumerate(_AS_DIGIT):
                plane = int(column.translate(as_digit), 2) << numbers[-1]
                self._planes[at, bit] = self._planes[at, bit] & others | plane

    def closest(self, query: bytes, among: int, count: int) -> list[int]:
        """Of the numbers whose bits are set in `among`, in no order. The higher number wins a tie."""
        agreeing = [
            self._planes[at, bit] if byte >> bit & 1 else self._planes[at, bit] ^ among
            for at, byte in enumerate(query)
            for bit in range(8)
        ]
        sure, tied = 0, among
        for digit in reversed(_add_up(agreeing)):
            ahead = tied & digit
            if (sure | ahead).bit_count() > count:
                tied = ahead
            else:
                sure, tied = sure | ahead, tied ^ ahead
        return [*newest_first(sure), *islice(newest_first(tied), count - sure.bit_count())]


def _add_up(planes: list[int]) -> list[int]:
    """The binary digits, lowest first, of how many planes have each bit set."""
    digits = []
    while planes:
        carries = []
        while len(planes) > 1:
            one, other, third = planes.pop(), planes.pop(), planes.pop() if planes else 0
            half = one ^ other
            planes.append(half ^ third)
            carries.append(one & other | half & third)
        digits.append(planes[0])
        planes = carries
    return digits
