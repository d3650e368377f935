"""The hunks of a unified diff, in a time that grows only with the number of lines."""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate, takewhile

MAX_STEPS = 2_000_000
"""Of difflib's search, which is quadratic in scattered changes and in repeated lines."""


class _Matcher(SequenceMatcher[str]):
    """Out of steps, it matches only the lines at either end of a stretch. The diff is then longer, and as true."""

    b2j: dict[str, list[int]]

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new, self._left = old, new, MAX_STEPS
        self._steps_before = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in old)]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        assert ahi is not None and bhi is not None
        self._left -= self._steps_before[ahi] - self._steps_before[alo]
        if self._left >= 0:
            return super().find_longest_match(alo, ahi, blo, bhi)
        if size := self._alike(range(alo, ahi), range(blo, bhi)):
            return Match(alo, blo, size)
        size = self._alike(range(alo, ahi)[::-1], range(blo, bhi)[::-1])
        return Match(ahi - size, bhi - size, size)

    def _alike(self, old: range, new: range) -> int:
        return sum(takewhile(bool, (self._old[a] == self._new[b] for a, b in zip(old, new, strict=False))))


def hunks(old: Sequence[str], new: Sequence[str], context: int, end: str = "") -> Iterator[str]:
    """Lines keep the endings that they have, and each `@@` line gets `end`."""
    for group in _Matcher(old, new).get_grouped_opcodes(context):
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@{end}"
        for kind, old_start, old_stop, new_start, new_stop in group:
            yield from ((" " if kind == "equal" else "-") + line for line in old[old_start:old_stop])
            if kind != "equal":
                yield from ("+" + line for line in new[new_start:new_stop])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"
