"""The bridge serves each route that is defined in this package, or in a capability's `routes`."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from entities.api.routing import Route
from entities.base.manifests import registry


def every_route() -> list[Route]:
    theirs = (f"{each.package}.routes" for each in registry().usable.values() if each.has("routes"))
    return [found for name in (__name__, *theirs) for found in _routes_in(name)]


def _routes_in(name: str) -> Iterator[Route]:
    module = import_module(name)
    yield from (found for found in vars(module).values() if isinstance(found, Route))
    for inner in iter_modules(getattr(module, "__path__", ())):
        yield from _routes_in(f"{name}.{inner.name}")
