"""Asks an OpenAI-compatible server for embeddings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import aiohttp
from pydantic import BaseModel, Field, FiniteFloat
from yarl import URL

from entities.capabilities.memory.settings import MemorySettings
from entities.interface import ConfigError, Declaration, ModelError, ModelServer, Services
from entities.models.choice import choose, read_key
from entities.models.connections import Connections, parse_url, proxy_for, route

TIMEOUT_SECONDS = 30
MAX_REPLY_BYTES = 32 * 2**20
TEXT_CHARS = (4000, 800, 200)
"""Some servers refuse a text that is longer than their model reads. It is then sent again, shorter."""
_REFUSALS = (400, 413, 422, 500)


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat] = Field(min_length=1, max_length=16_384)


class _Reply(BaseModel):
    data: list[_Embedding]


@dataclass(frozen=True, slots=True)
class Embedder:
    model: str
    url: URL
    proxy: str | None
    key: str | None = field(repr=False)

    @classmethod
    async def of(cls, entity: Declaration, site: Services) -> "Embedder":
        """Raises `ModelError`, as `embed` does."""
        settings = entity.section(MemorySettings)
        server = ModelServer(provider="openai", api="chat", base_url=settings.embedding_base_url)
        server = server if server.base_url else entity.inference
        given = {"model": settings.embedding_model, "api_key_env": settings.embedding_api_key_env}
        server = server.model_copy(update={key: value for key, value in given.items() if value})
        server = await choose(server, site.secrets, site.environ)
        if server.provider not in ("openai", "ollama"):
            raise ModelError(f"The provider {server.provider} has none. Set memory.embedding_base_url.")
        try:
            url = route(parse_url(site.secrets.expand(server.base_url or "")), "embeddings")
            model, key = site.secrets.expand(server.model or ""), read_key(server, site.secrets)
        except ConfigError as error:
            raise ModelError(str(error)) from None
        return cls(model, url.with_user(None) if key else url, proxy_for(url, site.environ), key)

    async def embed(self, connections: Connections, texts: Sequence[str]) -> list[list[float]]:
        where = f"The server at {self.url.host_port_subcomponent}"
        try:
            for chars in TEXT_CHARS:
                status, body = await self._post(connections, [text[:chars] for text in texts])
                if status not in _REFUSALS:
                    break
            if status != 200:
                raise ModelError(f"{where} answered {status} for the model {self.model!r}.")
            found = sorted(_Reply.model_validate_json(body).data, key=lambda entry: entry.index)
        except (aiohttp.ClientError, OSError):
            raise ModelError(f"{where} does not answer.") from None
        except ValueError:
            found = []
        if len(found) != len(texts) or len({len(entry.embedding) for entry in found}) != 1:
            raise ModelError(f"{where} did not answer with one embedding for each text.")
        return [entry.embedding for entry in found]

    async def _post(self, connections: Connections, texts: list[str]) -> tuple[int, bytearray]:
        async with connections.session.post(
            self.url,
            data=json.dumps({"model": self.model, "input": texts}),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self.key}"} if self.key else {}),
            proxy=self.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        ) as response:
            body = bytearray()
            while len(body) < MAX_REPLY_BYTES and (chunk := await response.content.readany()):
                body += chunk
            return response.status, body
