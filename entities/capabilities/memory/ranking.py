"""Puts the index's best candidates in their final order."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from entities.capabilities.memory.words import fold

CANDIDATES = 100
PHRASE_BONUS = 1.25
FAINT = 0.2
"""A match that scores less than this share of the best one is noise, such as a shared `the`."""
_FUSION_DAMPING = 10


def rank(query: str, weights: Mapping[int, int], texts: Mapping[int, str]) -> list[int]:
    """Of two texts with the same words, the one that has them as a phrase wins, or else the shorter."""
    phrase = _spaced(query)

    def score(number: int) -> float:
        bonus = PHRASE_BONUS if phrase in _spaced(texts[number]) else 1
        return weights[number] * bonus / (1 + math.log1p(len(texts[number]) / 200) / 5)

    floor = FAINT * max((weights[number] for number in texts), default=0)
    return sorted((n for n in texts if weights[n] >= floor), key=lambda number: (-score(number), -number))


def blend(*rankings: Sequence[int]) -> list[int]:
    """Reciprocal rank fusion, which needs no common scale. Ties go to the earlier ranking."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, number in enumerate(ranking):
            scores[number] += 1 / (_FUSION_DAMPING + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _spaced(text: str) -> str:
    return " ".join(fold(text).split())
