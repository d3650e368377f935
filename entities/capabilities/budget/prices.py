"""What a model's tokens cost: `budget.pricing`, else the tables inside genai-prices, which are never fetched."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from entities.capabilities.budget.settings import Budget, Price
from entities.interface import ModelServer, Usage

Tariff = Callable[[Usage], float]
"""US dollars for one call."""

FREE = Price(input=0, output=0)


def find_tariff(inference: ModelServer, pricing: Mapping[str, Price]) -> Tariff | None:
    """The first use of the library takes a while, so call this in a thread."""
    model = (inference.model or "").removeprefix("models/")  # as Gemini lists them
    if price := pricing.get(inference.model or "") or pricing.get(model):
        return partial(_at, price)
    if _is_local(inference):
        return partial(_at, FREE)
    from genai_prices.data_snapshot import get_snapshot

    # An unknown address may be a proxy, so the model's name alone is tried next.
    for url in (inference.base_url, None):
        with suppress(LookupError):
            provider, known = get_snapshot().find_provider_model(model, None, None, url)
            return partial(_listed, provider, known)
    return None


def no_price(model: str) -> str:
    return (
        f"a limit in dollars needs a price for the model {model[:100]!r}, and populace knows none. Give it in "
        f"dollars per million tokens, as budget.pricing: {{{model[:100]!r}: {{input: 3, output: 15}}}}, "
        "or limit daily_tokens instead."
    )


def price_fault(inference: ModelServer, budget: Budget) -> str | None:
    """For a declaration. A model that is settled only where the Entity runs is checked at its first call."""
    if not budget.in_dollars or (inference.provider == "auto" and not inference.base_url):
        return None
    from entities.models.choice import HOSTED

    if not inference.base_url and inference.provider in HOSTED:
        url, model, _ = HOSTED[inference.provider]
        inference = inference.model_copy(update={"base_url": url, "model": inference.model or model})
    if not inference.model or "${" in f"{inference.model}{inference.base_url}":
        return None
    return None if find_tariff(inference, budget.pricing) else no_price(inference.model)


def _is_local(inference: ModelServer) -> bool:
    from entities.models.choice import OLLAMA_PORT

    with suppress(ValueError):
        if urlsplit(inference.base_url or "").port == OLLAMA_PORT:
            return True
    return inference.provider in ("embedded", "ollama")


def _parts(usage: Usage) -> tuple[int, int, int]:
    """The prompt's plain, cached and newly cached tokens, whatever a server claimed of them."""
    cached = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - cached)
    return usage.input_tokens - cached - written, cached, written


def _at(price: Price, usage: Usage) -> float:
    rates = (price.input if rate is None else rate for rate in (None, price.cached_input, price.cache_write))
    prompt = sum(count * rate for count, rate in zip(_parts(usage), rates, strict=True))
    return (prompt + usage.output_tokens * price.output) / 1e6


def _listed(provider: Any, model: Any, usage: Usage) -> float:
    import genai_prices

    _, cached, written = _parts(usage)
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
    )
    return float(model.calc_price(counts, provider).total_price)
