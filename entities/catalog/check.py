"""Checks files with no store, as if they were applied to an empty fleet, and says what each Entity would get."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from entities.base.manifests import registry
from entities.base.secrets import Secrets
from entities.catalog.files import Bundle
from entities.catalog.granting import switched_on
from entities.catalog.layout import layout
from entities.catalog.plan import Choices, plan
from entities.catalog.problems import did_you_mean, find, listed, shown
from entities.catalog.resolving import Resolved
from entities.catalog.rows import Shared
from entities.config.declaration import Declaration
from entities.config.merging import as_declaration
from entities.store.declarations import DEFAULTS
from entities.tools.family import ALWAYS, Family, families_of
from entities.tools.isolation import reason_for_own_actor


@dataclass(frozen=True, slots=True)
class Checked:
    resolved: Resolved
    tools: dict[str, list[str]]
    """For each grant, its tools, as far as they are known before the Entity runs."""
    lacks: dict[str, str]
    """For each of its families that can't work on this machine, the reason."""
    own_actor: str | None
    """Why it runs in an actor of its own. None if it runs in a shared host."""

    def declaration(self) -> dict[str, Any]:
        """With every default filled in, and with all that it grants under `grants`."""
        return self.resolved.checked.model_dump(mode="json") | {"grants": self.resolved.grants}


@dataclass(frozen=True, slots=True)
class Report:
    entities: dict[str, Checked]
    warnings: list[str]


def check(bundle: Bundle, secrets: Secrets) -> Report:
    """Raises `ConfigError` as `apply` would."""
    families = layout().families
    entities: dict[str, Checked] = {}
    warned: dict[str, list[str]] = {}

    def watch(id: str, resolved: Resolved) -> None:
        entity = as_declaration(resolved.merged, bundle.base_dir)
        entities[id] = _checked(entity, resolved, families, secrets)
        for warning in _approval_warnings(entity, families):
            warned.setdefault(warning, []).append(id)

    planned = plan(bundle, Shared(), {}, {}, Choices(), watch)
    warnings = planned.changes.warnings + [f"{listed(ids)}: {warning}" for warning, ids in warned.items()]
    warnings += planned.notes.unset(secrets, "here")
    defaults = json.loads(planned.shared.documents.get(DEFAULTS, "{}"))
    held = {
        name
        for entity in entities.values()
        for grant in entity.resolved.grants
        for name in families_of(grant)
    }
    for grant in switched_on(defaults, families):
        if held.isdisjoint(families_of(grant)):
            warnings.append(f"default.yaml switches on `{grant}`, but no Entity is granted it")
    return Report(entities, warnings)


def _checked(
    entity: Declaration, resolved: Resolved, families: Mapping[str, Family], secrets: Secrets
) -> Checked:
    tools: dict[str, list[str]] = {}
    lacks: dict[str, str] = {}
    for grant in [ALWAYS, *resolved.grants]:
        for name in families_of(grant):
            if (family := families.get(name)) and family.enabled(entity):
                tools.setdefault(grant, []).extend([tool.name for tool in family.tools] or _offered(grant))
                if family.lacks and name not in lacks and (reason := family.lacks(entity, secrets)):
                    lacks[name] = reason
    return Checked(resolved, tools, lacks, reason_for_own_actor(entity, resolved.grants))


def _offered(grant: str) -> list[str]:
    """Stands for tools that are made as a turn starts."""
    kind, _, target = grant.partition(":")
    server, _, tool = target.partition("/")
    return {"mcp": [f"mcp_{server}_{tool or '*'}"], "skill": ["read_skill"]}.get(kind, [])


def _approval_warnings(entity: Declaration, families: Mapping[str, Family]) -> Iterator[str]:
    """A misspelt rule would let the very call through that it was written to hold."""
    rules = find(entity.merged, ("approval", "requires_approval")) or ()
    if not rules and not entity.approval.trusted:
        return
    if rules and find(entity.merged, ("approval", "enabled")) is None:
        yield "`approval.requires_approval` does nothing without `approval.enabled: true`"
    if find(entity.merged, ("runtime_tools", "enabled")):
        return  # the names of its tools are not known yet
    known = [
        *registry().bundles,
        *families,
        *(tool.name for family in families.values() for tool in family.tools),
    ]
    for key, rule in [
        *(("requires_approval", each) for each in rules),
        *(("trusted", each) for each in entity.approval.trusted),
    ]:
        name = rule.partition(":")[0]
        if not name.startswith(("mcp_", "read_skill")) and not any(
            fnmatchcase(other, name) for other in known
        ):
            yield f"`{shown(rule)}` in `{key}` is no built-in tool or grant.{did_you_mean(name, known)}"
