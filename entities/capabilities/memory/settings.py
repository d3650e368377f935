"""The `memory` block."""

from typing import ClassVar

from pydantic import Field

from entities.config.section import Switch


class MemorySettings(Switch):
    path: ClassVar[str] = "memory"

    embedding_model: str | None = Field(None, description="With one, `recall` also goes by meaning.")
    embedding_base_url: str | None = Field(
        None, description="The prefix of an OpenAI-compatible /embeddings. Default: that of `inference`."
    )
    embedding_api_key_env: str | None = Field(
        None,
        description="The name of the variable that holds its key. Default: that of `inference`, at its URL.",
    )
    min_similarity: float = Field(
        0.25, ge=-1, le=1, description="The cosine below which a memory is not near a query."
    )
