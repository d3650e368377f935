"""Settles which provider, server and model an `inference` block means."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from yarl import URL

from entities.base.errors import ConfigError
from entities.base.messages import ModelError, Unavailable
from entities.base.secrets import Secrets
from entities.config.declaration import PROVIDERS, ModelServer
from entities.models.connections import parse_url, proxy_for, route

HOSTED = {
    "anthropic": ("https://api.anthropic.com/v1", "claude-sonnet-5-5", "ANTHROPIC_API_KEY"),
    "openai": ("https://api.openai.com/v1", "gpt-6.1-terra", "OPENAI_API_KEY"),
}
"""Each provider's URL, default model and usual key, in the order that `auto` tries them."""

OLLAMA_PORT = 11434
LOCAL_CONTEXT_TOKENS = 16_384
PROBE_SECONDS = 5
MAX_PROBE_BYTES = 8 * 1024 * 1024
MAX_MODELS_PROBED = 20


async def choose(
    inference: ModelServer, secrets: Secrets, environ: Mapping[str, str] = os.environ
) -> ModelServer:
    """The same block with nothing left to defaults, or `ModelError`. Its `${…}` stay as they are."""
    try:
        if inference.provider == "auto" and not _value(inference.base_url, secrets):
            return await _first_available(inference, secrets, environ)
        if inference.provider == "embedded":
            return _embedded(inference)
        if inference.provider not in PROVIDERS:
            return inference
        if inference.provider == "ollama" or _is_at_ollamas_port(inference, secrets):
            return await _ollama(inference, secrets, environ)
        return await _server(inference, secrets, environ)
    except ConfigError as error:
        raise ModelError(str(error)) from None


def describe(inference: ModelServer) -> str:
    """One line about a chosen block. It holds no secret."""
    if inference.provider == "embedded":
        return f"embedded: {inference.model or 'the default model'}, run on this machine"
    address = re.sub(r"(?<=//)[^/]*@|\?.*", "", inference.base_url or "its default address")
    key = f", with the key in {inference.api_key_env}" if inference.api_key_env else ""
    window = f", with a window of {inference.context_tokens:,} tokens" if inference.context_tokens else ""
    return f"{inference.provider}: {inference.model or 'the default model'} at {address}{key}{window}"


def read_key(inference: ModelServer, secrets: Secrets) -> str | None:
    if not inference.api_key_env:
        return None
    key = secrets.require(inference.api_key_env).strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{inference.api_key_env} holds a line break or another character that no key has.")
    return key


def read_headers(inference: ModelServer, secrets: Secrets) -> dict[str, str]:
    headers = {name.lower(): _value(value, secrets) for name, value in inference.headers.items()}
    for name, value in headers.items():
        if not f"{name}{value}".isascii() or not value.isprintable():
            raise ModelError(
                f"inference.headers: {name} holds a line break or a character that is not ASCII."
            )
    return headers


def _embedded(inference: ModelServer) -> ModelServer:
    window = min(inference.context_tokens or LOCAL_CONTEXT_TOKENS, LOCAL_CONTEXT_TOKENS)
    return inference.model_copy(update={"provider": "embedded", "context_tokens": window})


def _is_at_ollamas_port(inference: ModelServer, secrets: Secrets) -> bool:
    address = _value(inference.base_url, secrets)
    is_open = inference.provider in ("auto", "openai") and not inference.api
    return is_open and bool(address) and parse_url(address).port == OLLAMA_PORT


def _value(text: str | None, secrets: Secrets) -> str:
    return secrets.expand(text or "").strip()


async def _first_available(
    inference: ModelServer, secrets: Secrets, environ: Mapping[str, str]
) -> ModelServer:
    # A key that the block names was meant for some server of its own, so it goes to none of these.
    inference = inference.model_copy(update={"api_key_env": None, "base_url": None})
    for provider, (_, _, variable) in HOSTED.items():
        if secrets.find(variable):
            return await _server(inference.model_copy(update={"provider": provider}), secrets, environ)
    try:
        found = await _ollama(inference.model_copy(update={"model": None}), secrets, environ)
    except ModelError:
        return _embedded(inference)
    return await _ollama(inference, secrets, environ) if inference.model else found


async def _server(inference: ModelServer, secrets: Secrets, environ: Mapping[str, str]) -> ModelServer:
    provider = "anthropic" if inference.provider == "anthropic" else "openai"
    home, default_model, variable = HOSTED[provider]
    given = _value(inference.base_url, secrets)
    url = parse_url(given or home)
    filled = {"provider": provider, "base_url": inference.base_url if given else home}
    at_home = url.origin() == URL(home).origin()
    if at_home:  # the usual key goes to its own provider and nowhere else
        filled["api_key_env"] = inference.api_key_env or variable
    if not _value(inference.model, secrets):
        if at_home or provider == "anthropic":
            filled["model"] = default_model
        else:
            filled["model"] = await _only_model(_Probe.of(url, inference, secrets, environ))
    return inference.model_copy(update=filled)


async def _only_model(probe: "_Probe") -> str:
    listing, url = await probe.ask("models"), probe.root
    names = [str(entry.get("id")) for entry in _entries(listing, "data")]
    if len(names) != 1:
        offer = f"offers {', '.join(names[:10])}" if names else "did not say which models it has"
        kind = Unavailable if probe.is_down else ModelError
        raise kind(f"Set inference.model: the server at {url.host_port_subcomponent} {offer}.")
    return names[0]


async def _ollama(inference: ModelServer, secrets: Secrets, environ: Mapping[str, str]) -> ModelServer:
    given = _value(inference.base_url, secrets)
    url = parse_url(given) if given else _ollama_host(secrets.find("OLLAMA_HOST") or "127.0.0.1")
    probe = _Probe.of(ollama_root(url), inference, secrets, environ)
    model = inference.model if _value(inference.model, secrets) else await _installed_model(probe)
    facts = (await probe.ask("api/show", {"model": _value(model, secrets)}) or {}).get("model_info")
    lengths = facts.items() if isinstance(facts, dict) else ()
    trained = [
        size for name, size in lengths if name.partition(".")[2] == "context_length" and isinstance(size, int)
    ]
    filled = {
        "provider": "ollama",
        "base_url": inference.base_url if given else str(route(probe.root, "v1")),
        "model": model,
        "context_tokens": min([inference.context_tokens or LOCAL_CONTEXT_TOKENS, *trained]),
    }
    return inference.model_copy(update=filled)


def ollama_root(url: URL) -> URL:
    """Whether or not the address was written with the prefix of its OpenAI-compatible API."""
    return url.with_path(url.path.rstrip("/").removesuffix("/v1"))


def _ollama_host(text: str) -> URL:
    """As Ollama reads OLLAMA_HOST: the scheme, the host and the port may each be left out."""
    text = text.strip()
    url = parse_url(text if "://" in text else f"http://{'127.0.0.1' * text.startswith(':')}{text}")
    if "://" not in text and url.explicit_port is None:
        url = url.with_port(OLLAMA_PORT)
    return url.with_host("127.0.0.1") if url.host in ("0.0.0.0", "::") else url


async def _installed_model(probe: "_Probe") -> str:
    """The newest that calls tools. One that Ollama would run in its cloud is never picked."""
    where = f"Ollama at {probe.root.host_port_subcomponent}"
    if (tags := await probe.ask("api/tags")) is None:
        raise (Unavailable if probe.is_down else ModelError)(
            f"{where} does not answer. Start it with `ollama serve`, or set inference.base_url."
        )
    local = [str(entry.get("name")) for entry in _entries(tags, "models") if not entry.get("remote_host")]
    for name in local[:MAX_MODELS_PROBED]:
        shown = await probe.ask("api/show", {"model": name}) or {}
        # Releases that list no capabilities get the benefit of the doubt.
        if "tools" in (shown.get("capabilities") or (() if "embed" in name else ("tools",))):
            return name
    raise ModelError(f"{where} has no model that calls tools. Get one, such as with `ollama pull qwen3`.")


def _entries(document: Mapping[str, Any] | None, name: str) -> list[dict[str, Any]]:
    entries = (document or {}).get(name)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


@dataclass(slots=True)
class _Probe:
    """Asks a server about its models."""

    root: URL
    headers: Mapping[str, str] = field(repr=False)
    proxy: str | None = field(repr=False)
    is_down: bool = False

    @classmethod
    def of(cls, root: URL, server: ModelServer, secrets: Secrets, environ: Mapping[str, str]) -> "_Probe":
        key = read_key(server, secrets)
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | read_headers(server, secrets)
        return cls(
            root.with_user(None) if "authorization" in headers else root, headers, proxy_for(root, environ)
        )

    async def ask(self, path: str, body: Any = None) -> dict[str, Any] | None:
        """The JSON object at this path, or None for any other outcome."""
        self.is_down = True
        try:
            async with aiohttp.request(
                "POST" if body else "GET",
                route(self.root, path),
                json=body,
                headers=self.headers,
                proxy=self.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=PROBE_SECONDS),
            ) as response:
                self.is_down = response.status >= 500
                response.raise_for_status()
                data = bytearray()
                while len(data) < MAX_PROBE_BYTES and (chunk := await response.content.readany()):
                    data += chunk
            document = json.loads(data)
        except (aiohttp.ClientError, OSError, ValueError, RecursionError):
            return None
        return document if isinstance(document, dict) else None
