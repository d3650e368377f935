"""For `RAY_preload_python_modules=cluster.preload`: a spare worker does beforehand what every wake would."""

import gc
import os
from contextlib import suppress
from importlib import import_module

MODULES = (
    "actors.shell",
    "entities.runtime.entity",
    "entities.tools.always",
    "entities.capabilities.budget.hooks",
    "entities.capabilities.time.tools.current_time",
)
RAYS_MODULES = ("pydantic.main", "ray._common.pydantic_compat", "ray._private.arrow_serialization")
"""Ray imports these on an actor's first call. They are its own business, so one that is gone is no error."""


def _preload() -> None:
    for module in (*MODULES, *RAYS_MODULES):
        with suppress(ImportError):
            import_module(module)

    from entities.base.home import Home
    from entities.base.manifests import built_in
    from entities.config.declaration import Declaration
    from entities.config.section import Section

    built_in()
    Declaration.model_rebuild()
    for section in Section.__subclasses__():
        section.model_rebuild()
    with suppress(OSError):  # a home that can't be read must not end the workers of other jobs
        on_postgres = Home.of(os.environ).database_url(os.environ)
        import_module("entities.store.postgres" if on_postgres else "entities.store.sqlite")


gc.disable()  # what is imported lives for ever, so collecting meanwhile would only cost time
try:
    _preload()
finally:
    gc.freeze()
    gc.enable()
