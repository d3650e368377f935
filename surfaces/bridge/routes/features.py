"""What works on the bridge's node, and what each capability lacks if it can't."""

import asyncio
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from entities.api.routing import Call, Shape, route
from entities.base.errors import UserError
from entities.base.extras import missing_extra
from entities.base.manifests import registry
from entities.base.messages import ModelError
from entities.base.secrets import Secrets
from entities.config.declaration import Declaration
from entities.config.merging import as_declaration, merge_entity
from entities.models.choice import choose, describe, read_key
from entities.services.site import Services
from entities.store.database import Tx
from entities.store.declarations import load_settings, require_declaration
from entities.tools.family import ALWAYS, Finding, families_of, family_names, load_family


class Whose(Shape):
    entity: str | None = Field(None, description="Judge by this Entity's settings, not by the defaults.")


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    summary: str
    status: Literal["ready", "partly", "unchecked", "lacking", "off"]
    lacks: str | None = None
    """What is missing, and how to get it."""
    switch: str | None = None
    """The setting that turns it on and off."""
    extra: str | None = None
    tools: tuple[str, ...] = ()
    granted: bool | None = None
    """To the Entity that was asked about, or else to any. None where it takes no grant."""


@dataclass(frozen=True, slots=True)
class Features:
    model: Feature
    families: list[Feature]


@route("GET", "/api/features")
async def list_features(call: Call, query: Whose) -> Features:
    """Checked anew on each call. It calls no model and wakes nobody."""
    id, site = query.entity and call.reach(query.entity), call.site

    def read(tx: Tx) -> tuple[Declaration, list[str]]:
        if not id:
            defaults = merge_entity("anyone", load_settings(tx).merged, [])
            return as_declaration(defaults, str(site.home.root)), tx.column(
                "SELECT DISTINCT name FROM grants"
            )
        entity = require_declaration(tx, id)
        return entity, tx.column("SELECT name FROM grants WHERE entity = ?", id)

    entity, grants = await site.store.read(read)
    granted = {name for grant in grants for name in families_of(grant)}
    families = await asyncio.to_thread(
        lambda: [_family(name, entity, site.secrets, name in granted) for name in family_names()]
    )
    found = {
        name: await each.load("checks").check(site, entity, grants if id else None)
        for name, each in registry().usable.items()
        if each.has("checks")
    }
    return Features(await _model(entity, site), [_judged(family, found) for family in families])


def _judged(feature: Feature, found: dict[str, dict[str, Finding]]) -> Feature:
    """The gravest finding counts. Only a family's own capability can say that what it lacks is only a part."""
    findings = {name: each[feature.name] for name, each in found.items() if feature.name in each}
    if feature.status == "off" or not findings:
        return feature
    own = findings.get(registry().families[feature.name].name)
    if feature.status == "lacking" and not (own and own.status == "partly"):
        return feature
    gravest = max(findings.values(), key=lambda each: ("unchecked", "partly", "lacking").index(each.status))
    return replace(feature, status=gravest.status, lacks=gravest.text)


def _family(name: str, entity: Declaration, secrets: Secrets, granted: bool) -> Feature:
    family = load_family(name)
    try:
        lacks = family.lacks(entity, secrets) if family.lacks else None
    except UserError as error:
        lacks = str(error)
    return Feature(
        name=name,
        summary=family.summary,
        status="off" if not family.enabled(entity) else "lacking" if lacks else "ready",
        lacks=lacks,
        switch=f"{family.switch.path}.enabled" if family.switch else None,
        extra=family.extra,
        tools=tuple(tool.name for tool in family.tools),
        granted=None if name == ALWAYS else granted,
    )


async def _model(entity: Declaration, site: Services) -> Feature:
    try:
        chosen = await choose(entity.inference, site.secrets, site.environ)
        read_key(chosen, site.secrets)
    except (ModelError, UserError) as error:
        return Feature("model", "Answers messages and calls tools.", "lacking", str(error))
    if chosen.provider == "embedded" and (lacks := missing_extra("embedded", "The embedded model")):
        return Feature("model", describe(chosen), "lacking", lacks, extra="embedded")
    return Feature("model", describe(chosen), "ready")
