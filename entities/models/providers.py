"""From an `inference` block to a model that can be called."""

from collections.abc import Hashable
from pathlib import Path
from typing import TypeVar

from yarl import URL

from entities.config.declaration import Inference
from entities.errors import ConfigError
from entities.models.anthropic import AnthropicDialect
from entities.models.choice import choose, ollama_api, read_key
from entities.models.connections import Connections, parse_url, proxy_for
from entities.models.messages import Model, ModelError
from entities.models.openai import OpenAIDialect
from entities.models.remote import Dialect, Endpoint, Limits, RemoteModel
from entities.site import Site

MAX_REMEMBERED = 32

T = TypeVar("T")


class Models:
    """An actor's models. They share connections, and each remembers what its server has refused."""

    def __init__(self, site: Site, limits: Limits | None = None) -> None:
        self._site = site
        self._limits = limits or Limits()
        self._connections = Connections()
        self._chosen: dict[Hashable, Inference] = {}
        self._models: dict[Hashable, Model] = {}

    async def open(self, inference: Inference, base_dir: Path) -> Model:
        """Cheap after the first time. Variables are read anew, so a changed key takes effect at once."""
        secrets, chosen = self._site.secrets, await self.chosen(inference)
        if chosen.provider == "embedded":
            return self._site.watcher.model(self._embedded(chosen, base_dir), chosen)
        try:
            url = parse_url(secrets.expand(chosen.base_url or ""))
            model, key = secrets.expand(chosen.model or "").strip(), read_key(chosen, secrets)
        except ConfigError as error:
            raise ModelError(str(error)) from None
        return self._site.watcher.model(
            self._remote(chosen.provider, url, model, key, chosen.timeout), chosen
        )

    async def chosen(self, inference: Inference) -> Inference:
        return self._chosen.get(inference) or _remember(
            self._chosen, inference, await choose(inference, self._site.secrets, self._site.environ)
        )

    def compatible(self, base_url: str, model: str, api_key: str | None, timeout: float) -> Model:
        """A model on an OpenAI-compatible server."""
        return self._remote("openai", parse_url(base_url), model, api_key, timeout)

    async def close(self) -> None:
        await self._connections.close()

    def _embedded(self, inference: Inference, base_dir: Path) -> Model:
        from entities.models.embedded.client import Embedded

        return self._models.get((inference, base_dir)) or _remember(
            self._models, (inference, base_dir), Embedded(self._site, inference, base_dir, self)
        )

    def _remote(self, provider: str, url: URL, model: str, key: str | None, timeout: float) -> Model:
        identity = (provider, url, model, key, timeout)
        if known := self._models.get(identity):
            return known
        if key and (url.user or url.password):
            raise ModelError("inference.base_url holds a login and api_key_env names a key. Keep only one.")
        dialect: Dialect = (
            AnthropicDialect(model, url.path)
            if provider == "anthropic"
            else OpenAIDialect(model, url.host or "")
        )
        url = ollama_api(url) if provider == "ollama" else url
        endpoint = Endpoint(url, key, timeout, proxy_for(url, self._site.environ))
        return _remember(
            self._models, identity, RemoteModel(dialect, endpoint, self._connections, self._limits)
        )


def _remember(cache: dict[Hashable, T], key: Hashable, value: T) -> T:
    if len(cache) >= MAX_REMEMBERED:
        del cache[next(iter(cache))]
    cache[key] = value
    return value
