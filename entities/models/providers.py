"""From an `inference` block to a model that can be called."""

import json
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from yarl import URL

from entities.base.errors import CapabilityError, ConfigError
from entities.base.manifests import registry
from entities.base.messages import Model, ModelError
from entities.base.secrets import PLACEHOLDER, Secrets
from entities.config.declaration import PROVIDERS, Inference, ModelServer
from entities.models.anthropic import AnthropicDialect
from entities.models.choice import LOCAL_CONTEXT_TOKENS, choose, ollama_root, read_headers, read_key
from entities.models.connections import Connections, is_loopback, parse_url, proxy_for
from entities.models.fallback import Fallbacks
from entities.models.ollama import OllamaDialect
from entities.models.openai import OpenAIDialect, is_openais
from entities.models.remote import Dialect, Endpoint, Limits, RemoteModel
from entities.models.responses import ResponsesDialect
from entities.services.hook import Hook
from entities.services.site import Services

MAX_REMEMBERED = 32
SILENCE_SECONDS = 120
LOCAL_SILENCE_SECONDS = 900
"""A local server may send nothing while it loads, reads the prompt or writes a call."""

T = TypeVar("T")

# For the capability whose manifest lists the provider.
OPEN_MODEL = Hook[Callable[[Services, ModelServer, Path], Model]]("open_model")
PREPARE_MODEL = Hook[Callable[[ModelServer, Path, Secrets, Callable[[str], None]], None]]("prepare_model")


class Models:
    """An actor's models. They share connections, and each remembers what its server has refused."""

    def __init__(
        self, site: Services, limits: Limits | None = None, shared: Connections | None = None
    ) -> None:
        self._site = site
        self._limits = limits or Limits()
        self._connections, self._owns_connections = shared or Connections(), shared is None
        self._chosen: dict[Hashable, ModelServer] = {}
        self._models: dict[Hashable, Model] = {}
        self._down_at: dict[ModelServer, float] = {}

    def with_fallbacks(self, inference: Inference, open: Callable[[ModelServer], Awaitable[Model]]) -> Model:
        return Fallbacks([inference, *inference.fallback], open, self._down_at, self._site.clock)

    async def open(self, server: ModelServer, base_dir: Path) -> Model:
        """Cheap after the first time. Variables are read anew, so a changed key takes effect at once."""
        chosen = await self.chosen(server)
        try:
            if chosen.provider in PROVIDERS:
                model = self._remote(chosen)
            elif owner := registry().providers.get(chosen.provider):
                model = OPEN_MODEL.of(owner)(self._site, chosen, base_dir)
            else:
                raise CapabilityError(chosen.provider, "is not installed. Set `inference` to another model")
        except ConfigError as error:
            raise ModelError(str(error)) from None
        return self._site.instrumentation.model(model, chosen)

    async def chosen(self, server: ModelServer) -> ModelServer:
        return self._chosen.get(server) or _remember(
            self._chosen, server, await choose(server, self._site.secrets, self._site.environ)
        )

    async def window(self, server: ModelServer) -> int | None:
        """The tokens that the server holds, if that is known."""
        with suppress(ModelError):  # the call itself says what is wrong
            server = await self.chosen(server)
        return server.context_tokens

    async def close(self) -> None:
        if self._owns_connections:
            await self._connections.close()

    def _remote(self, server: ModelServer) -> Model:
        secrets = self._site.secrets
        url, model = (
            parse_url(secrets.expand(server.base_url or "")),
            secrets.expand(server.model or "").strip(),
        )
        extra = PLACEHOLDER.sub(
            lambda name: json.dumps(secrets.expand(name[0]))[1:-1], json.dumps(server.extra_body)
        )
        key, headers = read_key(server, secrets), read_headers(server, secrets)
        identity = (server, url, model, key, *headers.values(), extra)
        if known := self._models.get(identity):
            return known
        if (key or "authorization" in headers) and (url.user or url.password):
            raise ModelError("inference.base_url holds a login and api_key_env names a key. Keep only one.")
        is_local = server.provider == "ollama" or is_loopback(url)
        timeout = server.timeout or (LOCAL_SILENCE_SECONDS if is_local else SILENCE_SECONDS)
        root = ollama_root(url) if server.provider == "ollama" else url
        endpoint = Endpoint(root, key, timeout, proxy_for(url, self._site.environ), headers)
        dialect = _dialect(server, url, model, json.loads(extra))
        return _remember(
            self._models, identity, RemoteModel(dialect, endpoint, self._connections, self._limits)
        )


def _dialect(server: ModelServer, url: URL, model: str, extra: Mapping[str, Any]) -> Dialect:
    if server.provider == "anthropic":
        return AnthropicDialect(model, url.path, extra)
    if server.provider == "ollama":
        return OllamaDialect(model, extra, server.context_tokens or LOCAL_CONTEXT_TOKENS)
    # Azure's older addresses, which name a deployment, have only Chat Completions.
    usual = "responses" if is_openais(url.host or "") and "/deployments/" not in url.path else "chat"
    if (server.api or usual) == "responses":
        return ResponsesDialect(model, extra)
    return OpenAIDialect(model, url.host or "", extra)


def _remember(cache: dict[Hashable, T], key: Hashable, value: T) -> T:
    if len(cache) >= MAX_REMEMBERED:
        del cache[next(iter(cache))]
    cache[key] = value
    return value
