"""The executor's protocol: a `Request` is posted as JSON, and a `Reply` comes back. Bytes travel as Base64."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from entities.capabilities.execution.personal import Personal
from entities.config.declaration import ID_PATTERN

T = TypeVar("T")

POLL_SECONDS = 10
"""The longest that the executor holds a `wait` or a `receive`."""

BYTES_AS_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

Action = Literal[
    "root", "read", "write", "append", "entries", "survey", "start", "wait", "kill", "send", "receive", "erase"
]  # fmt: skip


class Request(BaseModel):
    model_config = ConfigDict(**BYTES_AS_BASE64, extra="forbid")

    id: str = Field(min_length=1, max_length=500)
    """The same in every retry. The id of a `start` also names its process."""
    fleet: str = Field("", max_length=100)
    entity: str = Field(pattern=f"^{ID_PATTERN}$")
    actor: str = Field(min_length=1, max_length=200)
    epoch: int = Field(ge=0, lt=2**63)
    personal: Personal | None = None
    """In place of the Entity's own workspace."""
    action: Action
    payload: dict[str, Any] = {}


class Reply(BaseModel, Generic[T]):
    model_config = BYTES_AS_BASE64

    ok: bool
    value: T | None = None
    error: str = ""
    refused: bool = False
