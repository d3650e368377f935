"""A hook: a function that a capability defines in its `hooks.py`, and lists in its manifest."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from inspect import iscoroutinefunction, isgenerator
from typing import Any, ClassVar, Generic, TypeVar, cast

from entities.base.errors import CapabilityError
from entities.base.manifests import Capability, registry
from entities.config.declaration import Declaration
from entities.store.database import Tx

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])


class Hook(Generic[F]):
    names: ClassVar[set[str]] = set()

    def __init__(self, name: str, *, only_logs: bool = False) -> None:
        """With `only_logs`, a plugin that fails is logged, its writes are undone, and the call gives None."""
        self.name, self._only_logs = name, only_logs
        self.names.add(name)

    def every(self) -> list[F]:
        return [self.of(each) for each in registry().usable.values() if self.name in each.hooks]

    def active(self, entity: Declaration, grants: Collection[str]) -> dict[str, F]:
        """By capability, those that apply to this Entity. The others are not imported."""
        return {
            each.name: self.of(each)
            for each in registry().usable.values()
            if self.name in each.hooks and is_active(each, entity, grants)
        }

    def of(self, capability: Capability) -> F:
        function: F = getattr(capability.load("hooks"), self.name)
        if capability.is_built_in:
            return function

        def call(*arguments: Any) -> Any:
            tx = getattr(arguments[0], "tx", arguments[0])
            with self._guard(capability), tx.savepoint() if isinstance(tx, Tx) else nullcontext():
                return list(result) if isgenerator(result := function(*arguments)) else result

        async def call_async(*arguments: Any) -> Any:
            with self._guard(capability):
                return await function(*arguments)

        return cast(F, call_async if iscoroutinefunction(function) else call)

    @contextmanager
    def _guard(self, capability: Capability) -> Iterator[None]:
        try:
            with capability.named(f"its hook `{self.name}`"):
                yield
        except CapabilityError as error:
            log.exception("%s", error)
            if not self._only_logs:
                raise


def is_active(capability: Capability, entity: Declaration, grants: Collection[str]) -> bool:
    if capability.active == "granted":
        return any(grant.partition(":")[0] in (*capability.grants, *capability.bundles) for grant in grants)
    return capability.active == "always" or (capability.key or capability.name) in entity.merged
