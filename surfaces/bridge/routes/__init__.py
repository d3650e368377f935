"""The core's routes. Each module here, and each capability's `routes`, has a list named `ROUTES`."""

from importlib import import_module
from pkgutil import iter_modules

from entities.api.routing import Route
from entities.base.manifests import registry


def every_route() -> list[Route]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    modules += [each.load("routes") for each in registry().usable.values() if each.has("routes")]
    return [found for module in modules for found in module.ROUTES]
