"""Checks a cleaned document together with the templates and defaults that lie under it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from entities.base.errors import ConfigError
from entities.catalog.granting import Grantable, switched_on
from entities.catalog.layout import Layout
from entities.catalog.problems import Document, KeyPath, Problems, did_you_mean, find, shown
from entities.config.declaration import Declaration
from entities.config.merging import merge, merge_entity
from entities.config.section import Block
from entities.gates.addresses import Guard
from entities.tools.family import families_of
from entities.tools.hooks import VALIDATE

MAX_TEMPLATES_DEEP = 16

_CORE_KEYS = frozenset(Declaration.model_fields)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SHARED = "the fleet has a shared server of this name. Rename this one, or grant `mcp:{}` in its place."
_WORDING = {
    "missing": "this key is required",
    "extra_forbidden": "unknown key",
    "model_type": "expected keys under this one",
    "dict_type": "expected keys under this one",
    "list_type": "expected a list, such as [a, b]",
    "string_type": "expected text. Put quotes around text that holds `: ` or starts with [ or {.",
    "bool_parsing": "expected true or false",
    "int_parsing": "expected a whole number, in digits only",
    "float_parsing": "expected a number, such as 0.5",
    "string_too_short": "must not be empty",
}


@dataclass(frozen=True, slots=True)
class Resolved:
    merged: dict[str, Any]
    checked: Block
    """With every default filled in."""
    grants: list[str]
    """Sorted."""
    grants_from: Document
    """The document whose `grants` counted."""
    ungranted: list[str]
    """What its own settings switch on, and `grants` does not list."""
    entity: Declaration
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Resolver:
    layout: Layout
    defaults: Document
    templates: Mapping[str, Document]
    grantable: Grantable

    def check_defaults(self) -> None:
        self._validate({**self.defaults.body, "id": "default", "name": "default"}, [self.defaults])
        with Problems() as problems:
            for key, entries in self.defaults.body.get("network", {}).items():
                for index, entry in enumerate(entries):
                    try:
                        Guard([entry])
                    except ConfigError as error:
                        problems.add(self.defaults.problem(("network", key, index), str(error)))

    def resolve(self, id: str, document: Document, *, excused: Sequence[str] = ()) -> Resolved:
        """A grant that names nothing is an error, unless it is `excused` or stored. Those are left out."""
        layers = self._layers(document)
        own = merge(layer.body for layer in layers)
        merged = merge_entity(id, self.defaults.body, [layer.body for layer in layers])
        grants_from = _giver(("grants",), layers)
        grants, checked = set[str](), None
        with Problems() as problems:
            with problems.gather():
                checked = self._validate(merged, [self.defaults, *layers])
            own_servers, asked = own.get("mcp_servers", {}), own.get("grants", [])
            for index, grant in enumerate(asked if isinstance(asked, list) else ()):
                if not isinstance(grant, str):
                    continue  # validation has told of it
                if (fault := self.grantable.fault(grant, own_servers)) is None:
                    grants.add(grant)
                elif not grants_from.stored and grant not in excused:
                    problems.add(grants_from.problem(("grants", index), fault))
        assert checked is not None
        grants.update(f"mcp:{name}" for name in own_servers)
        held = {name for grant in grants for name in families_of(grant)}
        ungranted = [
            grant for grant in switched_on(own, self.layout.families) if not held >= {*families_of(grant)}
        ]
        with Problems() as problems:
            for name in own_servers:
                if name in self.grantable.servers and f"mcp:{name}" not in excused:
                    problems.add(_problem(("mcp_servers", name), layers, _SHARED.format(name)))
            mode = ("deployment", "mode")
            if find(self.defaults.body, mode) == "cloud" and find(own, mode) == "local":
                problems.add(
                    _problem(mode, layers, "default.yaml says `cloud`, which holds for every Entity")
                )
            if not merged["name"].strip() or _CONTROL.search(merged["name"]):
                problems.add(_problem(("name",), layers, "a name is one line of text"))
            core: dict[str, Any] = {key: value for key, value in vars(checked).items() if key in _CORE_KEYS}
            core |= {"merged": merged, "grants": sorted(grants)}
            entity = Declaration.model_construct(**core)
            found = [problem for validate in VALIDATE.every() for problem in validate(entity) or ()]
            for problem in (each for each in found if not each.is_warning):
                problems.add(_problem(problem.path, [self.defaults, *layers], problem.text))
        warnings = [problem.text for problem in found]
        return Resolved(merged, checked, entity.grants, grants_from, ungranted, entity, warnings)

    def uses_execution(self, resolved: Resolved) -> bool:
        """Whether a granted family, such as a desktop one, explains its `tools.execution`."""
        held = {name for grant in resolved.grants for name in families_of(grant)} & {*self.layout.families}
        return any(
            each.path == "tools.execution" for name in held for each in self.layout.families[name].sections
        )

    def switched_off(self, resolved: Resolved) -> list[str]:
        """The grants that give nothing, because their families are not enabled."""

        def is_off(name: str) -> bool:
            family = self.layout.families.get(name)
            if family is None or family.switch is None:
                return False
            return not attrgetter(f"{family.switch.path}.enabled")(resolved.checked)

        return [grant for grant in resolved.grants if all(map(is_off, families_of(grant)))]

    def _layers(self, document: Document) -> list[Document]:
        layers, names = [document], list[str]()
        while name := layers[0].body.get("extends"):
            if not isinstance(name, str):
                fault = "expected the name of one template"
            elif name not in self.templates:
                fault = f"there is no templates/{shown(name)}.yaml.{did_you_mean(name, self.templates)}"
            elif name in names:
                fault = f"templates extend each other in a circle: {' > '.join([*names[names.index(name) :], name])}"
            elif len(names) == MAX_TEMPLATES_DEEP:
                fault = f"more than {MAX_TEMPLATES_DEEP} templates extend one another"
            else:
                names.append(name)
                layers.insert(0, self.templates[name])
                continue
            raise ConfigError(layers[0].problem(("extends",), fault))
        return layers

    def _validate(self, merged: Mapping[str, Any], layers: Sequence[Document]) -> Block:
        try:
            return self.layout.model.model_validate(merged)
        except ValidationError as error:
            details = error.errors(include_url=False)
        with Problems() as problems:
            for detail in details:
                problems.add(_problem(detail["loc"], layers, reword(detail)))
        raise AssertionError("a ValidationError holds at least one error")


def _giver(path: KeyPath, layers: Sequence[Document]) -> Document:
    """The topmost layer that says the most about this path."""
    for length in range(len(path), 0, -1):
        for layer in reversed(layers):
            if layer.holds(path[:length]):
                return layer
    return layers[-1]


def _problem(path: KeyPath, layers: Sequence[Document], message: str) -> str:
    return _giver(path, layers).problem(path, message)


def reword(detail: ErrorDetails) -> str:
    """The value is never repeated: it may be a secret."""
    message = _WORDING.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    if detail["loc"] == ("inference", "provider"):
        message += ". For any other server that speaks OpenAI's API, write openai and a `base_url`."
    if isinstance(detail["input"], str) and "${" in detail["input"]:
        message += " (${NAME} works in free text only)"
    return message.replace("Input should be", "must be", 1)
