"""Free text as both stores take it."""

from typing import Annotated

from pydantic import BeforeValidator, Field

MAX_MEMORY_CHARS = 4000
MAX_QUERY_CHARS = 1000
MAX_ID = 2**53


def _storable(value: object) -> object:
    if not isinstance(value, str):
        return value
    return value.replace("\0", "").replace("\r\n", "\n").encode(errors="replace").decode().strip()


STORABLE = BeforeValidator(_storable)
MemoryText = Annotated[str, Field(min_length=1, max_length=MAX_MEMORY_CHARS), STORABLE]
Query = Annotated[str, Field(max_length=MAX_QUERY_CHARS), STORABLE]
