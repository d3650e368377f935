"""Finds memories as a person does who types into a list: by any part of a word, a page at a time."""

from functools import reduce
from itertools import islice
from operator import or_

from entities.capabilities.memory import memories
from entities.capabilities.memory.index import newest_first
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.words import fold, terms
from entities.interface import Tx

MAX_WORDS = 16
MAX_READ = 20_000
AT_ONCE = 500


def containing(tx: Tx, entity: str, text: str, among: int, limit: int) -> tuple[list[Memory], int | None]:
    """The newest that hold each word, or its stem. With them, the id to go on before, if any are left."""
    index = memories.index(tx, entity)
    stems = {
        word: reduce(or_, index.read([term for term in terms(word) if term.startswith("~")]), 0)
        for word in fold(text).split()[:MAX_WORDS]
    }
    numbers, found, last = newest_first(among), list[Memory](), None
    for _ in range(MAX_READ // AT_ONCE):
        some = list(islice(numbers, AT_ONCE))
        for memory in memories.load(tx, entity, some):
            folded = fold(memory.text)
            if all(word in folded or holders >> memory.id & 1 for word, holders in stems.items()):
                if len(found) == limit:
                    return found, found[-1].id
                found.append(memory)
        if len(some) < AT_ONCE:
            return found, None
        last = some[-1]
    return found, last
