"""Settles which provider, server and model an `inference` block means."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from entities.config.declaration import Inference
from entities.config.secrets import Secrets
from entities.errors import ConfigError
from entities.models.connections import parse_url, proxy_for, route
from entities.models.messages import ModelError

HOSTED = {
    "anthropic": ("https://api.anthropic.com/v1", "claude-sonnet-5-5", "ANTHROPIC_API_KEY"),
    "openai": ("https://api.openai.com/v1", "gpt-5.4", "OPENAI_API_KEY"),
}
"""Each provider's URL, default model and usual key, in the order that `auto` tries them."""

OLLAMA_PORT = 11434
PROBE_SECONDS = 5
MAX_PROBE_BYTES = 8 * 1024 * 1024
MAX_MODELS_PROBED = 20


async def choose(
    inference: Inference, secrets: Secrets, environ: Mapping[str, str] = os.environ
) -> Inference:
    """The same block with nothing left to defaults, or `ModelError`. Its `${…}` stay as they are."""
    try:
        if inference.provider == "auto" and not _value(inference.base_url, secrets):
            return await _first_available(inference, secrets, environ)
        if inference.provider == "embedded":
            return inference
        if inference.provider == "ollama":
            return await _ollama(inference, secrets, environ)
        return await _server(inference, secrets, environ)
    except ConfigError as error:
        raise ModelError(str(error)) from None


def describe(inference: Inference) -> str:
    """One line about a chosen block. It holds no secret."""
    if inference.provider == "embedded":
        return f"embedded: {inference.model or 'the default model'}, run on this machine"
    address = re.sub(r"(?<=//)[^/]*@|\?.*", "", inference.base_url or "its default address")
    key = f", with the key in {inference.api_key_env}" if inference.api_key_env else ""
    return f"{inference.provider}: {inference.model or 'the default model'} at {address}{key}"


def read_key(inference: Inference, secrets: Secrets) -> str | None:
    if not inference.api_key_env:
        return None
    key = secrets.require(inference.api_key_env).strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{inference.api_key_env} holds a line break or another character that no key has.")
    return key


def _value(text: str | None, secrets: Secrets) -> str:
    return secrets.expand(text or "").strip()


async def _first_available(inference: Inference, secrets: Secrets, environ: Mapping[str, str]) -> Inference:
    # A key that the block names was meant for some server of its own, so it goes to none of these.
    inference = inference.model_copy(update={"api_key_env": None, "base_url": None})
    for provider, (_, _, variable) in HOSTED.items():
        if secrets.find(variable):
            return await _server(inference.model_copy(update={"provider": provider}), secrets, environ)
    try:
        found = await _ollama(inference.model_copy(update={"model": None}), secrets, environ)
    except ModelError:
        return inference.model_copy(update={"provider": "embedded"})
    return found.model_copy(update={"model": inference.model or found.model})


async def _server(inference: Inference, secrets: Secrets, environ: Mapping[str, str]) -> Inference:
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
            filled["model"] = await _only_model(url, read_key(inference, secrets), proxy_for(url, environ))
    return inference.model_copy(update=filled)


async def _only_model(url: URL, key: str | None, proxy: str | None) -> str:
    listing = await _ask(route(url, "models"), key, proxy)
    names = [str(entry.get("id")) for entry in _entries(listing, "data")]
    if len(names) != 1:
        offer = f"offers {', '.join(names[:10])}" if names else "did not say which models it has"
        raise ModelError(f"Set inference.model: the server at {url.host_port_subcomponent} {offer}.")
    return names[0]


async def _ollama(inference: Inference, secrets: Secrets, environ: Mapping[str, str]) -> Inference:
    given = _value(inference.base_url, secrets)
    url = parse_url(given) if given else _ollama_host(secrets.find("OLLAMA_HOST") or "127.0.0.1")
    filled = {"provider": "ollama", "base_url": inference.base_url if given else str(ollama_api(url))}
    if not _value(inference.model, secrets):
        filled["model"] = await _installed_model(
            ollama_api(url).parent, read_key(inference, secrets), proxy_for(url, environ)
        )
    return inference.model_copy(update=filled)


def ollama_api(url: URL) -> URL:
    """Its OpenAI-compatible prefix, whether or not the address was written with it."""
    return route(url.with_path(url.path.rstrip("/").removesuffix("/v1")), "v1")


def _ollama_host(text: str) -> URL:
    """As Ollama reads OLLAMA_HOST: the scheme, the host and the port may each be left out."""
    text = text.strip()
    url = parse_url(text if "://" in text else f"http://{'127.0.0.1' * text.startswith(':')}{text}")
    if "://" not in text and url.explicit_port is None:
        url = url.with_port(OLLAMA_PORT)
    return url.with_host("127.0.0.1") if url.host in ("0.0.0.0", "::") else url


async def _installed_model(root: URL, key: str | None, proxy: str | None) -> str:
    """The newest that calls tools. One that Ollama would run in its cloud is never picked."""
    where = f"Ollama at {root.host_port_subcomponent}"
    if (tags := await _ask(route(root, "api/tags"), key, proxy)) is None:
        raise ModelError(f"{where} does not answer. Start it with `ollama serve`, or set inference.base_url.")
    local = [str(entry.get("name")) for entry in _entries(tags, "models") if not entry.get("remote_host")]
    for name in local[:MAX_MODELS_PROBED]:
        shown = await _ask(route(root, "api/show"), key, proxy, {"model": name}) or {}
        # Releases that list no capabilities get the benefit of the doubt.
        if "tools" in (shown.get("capabilities") or (() if "embed" in name else ("tools",))):
            return name
    raise ModelError(f"{where} has no model that calls tools. Get one, such as with `ollama pull qwen3`.")


def _entries(document: Mapping[str, Any] | None, name: str) -> list[dict[str, Any]]:
    entries = (document or {}).get(name)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


async def _ask(url: URL, key: str | None, proxy: str | None, body: Any = None) -> dict[str, Any] | None:
    """The JSON object at this address, or None for any other outcome."""
    try:
        async with aiohttp.request(
            "POST" if body else "GET",
            url.with_user(None) if key else url,
            json=body,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            proxy=proxy,
            allow_redirects=False,
            raise_for_status=True,
            timeout=aiohttp.ClientTimeout(total=PROBE_SECONDS),
        ) as response:
            data = bytearray()
            while len(data) < MAX_PROBE_BYTES and (chunk := await response.content.readany()):
                data += chunk
        document = json.loads(data)
    except (aiohttp.ClientError, OSError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None
