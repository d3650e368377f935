"""Which capabilities there are. Each has a `manifest.toml`, which is read without importing its code."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from entities.base.errors import CapabilityError, StoreUnavailable, UserError, explain
from entities.base.messages import ModelError, Postponed
from entities.base.origin import Role

ENTRY_POINTS = "populace.capabilities"
BUILT_IN = "entities.capabilities"
INTERFACE = 1
"""Goes up when a capability that was written for the one before would no longer work."""
NAME_PATTERN = r"[a-z][a-z0-9_]{0,39}"

Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ConsolePage(_Table):
    page: Name
    title: str
    place: Literal["fleet", "entity", "settings"] = "entity"
    role: Role = "operator"
    order: int = 80


class Capability(_Table):
    """Where it is, and its manifest. docs/internals/capabilities.md describes each key."""

    name: Name
    package: str
    folder: Path

    summary: str = ""
    interface: int = 1
    requires: list[Name] = []
    grants: list[Name] = []
    bundles: dict[Name, tuple[Name, ...]] = {}
    hooks: list[Name] = []
    active: Literal["granted", "configured", "always"] = "granted"
    key: str = ""
    process: Literal["own", "shared"] = "own"
    actors: dict[str, str] = {}
    workers: list[Name] = []
    items: list[Name] = []
    people: list[Name] = []
    providers: list[Name] = []
    commands: list[str] = []
    pages: list[ConsolePage] = []

    @property
    def is_built_in(self) -> bool:
        return self.package.startswith(f"{BUILT_IN}.")

    def has(self, module: str) -> bool:
        return (self.folder / f"{module}.py").exists() or (self.folder / module / "__init__.py").exists()

    def load(self, module: str) -> ModuleType:
        with self.named(f"importing {self.package}.{module}"):
            return import_module(f"{self.package}.{module}")

    @contextmanager
    def named(self, doing: str) -> Iterator[None]:
        """Turns a fault in the capability's code into an error that says whose it is."""
        try:
            yield
        except (UserError, StoreUnavailable, ModelError, Postponed):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:500]
            own = [at for at in extract_tb(error.__traceback__) if at.filename.startswith(str(self.folder))]
            where = f", at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            raise CapabilityError(self.name, f"failed in {doing}{where}: {cause}") from error


class Registry:
    def __init__(self, plugins: Mapping[str, str], problems: Mapping[str, str]) -> None:
        """`plugins` gives the package of each capability that is not built in."""
        self.problems = dict(problems)
        """Why each capability that was found can't be used."""
        found = {each.name: each for each in built_in()}
        for name, package in sorted(plugins.items()):
            try:
                found[name] = _unless_it_clashes(_find(name, package), found)
            except CapabilityError as error:
                self.problems[name] = str(error)
        self.usable: dict[str, Capability] = {}
        """Each comes after those that it requires."""
        while ready := [each for each in found.values() if self.usable.keys() >= set(each.requires)]:
            self.usable |= {each.name: found.pop(each.name) for each in ready}
        for name, each in found.items():
            lacking = min(set(each.requires) - self.usable.keys())
            self.problems[name] = str(CapabilityError(name, f"requires `{lacking}`, which is not available"))

        usable = self.usable.values()
        self.plugins = {each.name: each.package for each in usable if not each.is_built_in}
        self.families = {grant: each for each in usable for grant in each.grants}
        self.bundles = {name: grants for each in usable for name, grants in each.bundles.items()}
        self.items = {kind: each for each in usable for kind in each.items}
        self.people = {prefix: each for each in usable for prefix in each.people}
        self.providers = {name: each for each in usable for name in each.providers}
        self.commands = {name: each for each in usable for name in each.commands}
        self.workers = ("entity/", *(f"{kind}/" for each in usable for kind in each.workers))
        """How the names start of the actors that write an Entity's events."""
        self.actors = {
            prefix: each.package * place.startswith(".") + place
            for each in usable
            for prefix, place in each.actors.items()
        }


_current: Registry | None = None


def registry() -> Registry:
    return _current or use(installed_plugins())


def use(plugins: Mapping[str, str], problems: Mapping[str, str] | None = None) -> Registry:
    """An actor is told the plugins that its fleet started with, so that it need not search for them."""
    global _current
    _current = Registry(plugins, problems or {})
    return _current


def installed_plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.module for point in entry_points(group=ENTRY_POINTS)}


@cache
def built_in() -> list[Capability]:
    manifests = sorted(Path(__file__).parents[1].glob("capabilities/*/manifest.toml"))
    return [_read(path.parent.name, f"{BUILT_IN}.{path.parent.name}", path.parent) for path in manifests]


def _find(name: str, package: str) -> Capability:
    try:
        spec = find_spec(package)
    except Exception:  # a parent package is imported on the way, and may raise anything
        spec = None
    if not (spec and spec.submodule_search_locations):
        raise CapabilityError(name, f"is missing here: no package {package} can be found")
    return _read(name, package, Path(next(iter(spec.submodule_search_locations))))


def _read(name: str, package: str, folder: Path) -> Capability:
    path = folder / "manifest.toml"
    try:
        manifest = tomllib.loads(path.read_text("utf-8-sig"))
        if (wanted := manifest.get("interface", 1)) != INTERFACE:
            raise CapabilityError(
                name, f"was built for interface {wanted!r}, and this populace has {INTERFACE}"
            )
        return Capability.model_validate(manifest | {"name": name, "package": package, "folder": folder})
    except (OSError, ValueError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise CapabilityError(name, f"has a bad manifest, {path}: {cause}") from None


def _unless_it_clashes(new: Capability, others: Mapping[str, Capability]) -> Capability:
    def claims(each: Capability) -> set[str]:
        return {
            f"the name `{each.name}`",
            *(f"the grant `{grant}`" for grant in (*each.grants, *each.bundles)),
            *(
                f"`{name}` among its {key}"
                for key in ("actors", "items", "people", "providers", "commands")
                for name in getattr(each, key)
            ),
        }

    for other in others.values():
        if taken := claims(new) & claims(other):
            raise CapabilityError(new.name, f"has {min(taken)}, as {other.package} does")
    return new
