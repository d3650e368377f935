"""An Entity's declaration and grants: taken out of one fleet, and fitted into another."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from entities.capabilities.archive.format import BadArchive, Blueprint, Body, Manifest
from entities.capabilities.archive.secrets import KnownSecrets, Scrubber, unset_variables
from entities.catalog.changes import differing_keys
from entities.catalog.cleaning import Notes, clean, is_name
from entities.catalog.entities import document
from entities.catalog.problems import Document, find, listed
from entities.catalog.rows import EntityRow, EntityWrites, Shared, encode, read_shared
from entities.catalog.skills import Skill
from entities.config.merging import merge
from entities.interface import Secrets, Tx, explain, granted
from entities.store.declarations import DEFAULTS

_WORKSPACE = ("tools", "execution", "workspace_dir")


def take(tx: Tx, id: str, known: KnownSecrets, secrets: Secrets, notes: list[str]) -> Blueprint:
    """This also adds to `known`, so it comes before anything that is checked for secrets."""
    declaration = {key: value for key, value in document(tx, id).items() if key != "id"}
    shared, grants = read_shared(tx), granted(tx, id)
    templates, defaults = _templates(shared, declaration), _document(shared, *DEFAULTS)
    servers = [json.loads(server.body) for server in shared.servers.values() if server.owner is None]
    for body in (defaults, *servers, *templates.values(), declaration):
        known.add_named_in(body, secrets)

    scrub = Scrubber(id, known)
    declaration, templates = scrub(declaration), {name: scrub(body) for name, body in templates.items()}
    notes += [
        f"{place} spelled out a secret, which is now ${{{name}}}." for name, place in scrub.replaced.items()
    ]
    defaults = Scrubber(id, known)(defaults)
    skills = [grant.removeprefix("skill:") for grant in grants if grant.startswith("skill:")]
    bodies = {
        "declaration": declaration,
        "templates": templates,
        "defaults": {key: value for key, value in defaults.items() if key != "mcp_servers"},
        "skills": {name: _document(shared, "skill", name) for name in skills},
    }
    paused = bool(tx.value("SELECT paused FROM entities WHERE id = ?", id))
    return Blueprint(**known.masked_json(bodies), grants=grants, paused=paused)


def declare(
    tx: Tx, manifest: Manifest, base_dir: str, source: str, workspace: Path, secrets: Secrets
) -> list[str]:
    """Make the Entity's row and grants, and return what its Operator should know."""
    id, blueprint = manifest.entity, manifest.blueprint
    notes = list(_add_skills(tx, blueprint, read_shared(tx)))
    shared = read_shared(tx, skill_bodies=False)
    defaults, body = _document(shared, *DEFAULTS), blueprint.declaration
    if _templates(shared, body) != blueprint.templates:
        body = merge([*blueprint.templates.values(), body])
        notes.append(
            f"The template {body.pop('extends', '')} is missing here or differs, so the old one is folded in."
        )
    if manifest.has_workspace or (find(defaults, _WORKSPACE) and not find(blueprint.defaults, _WORKSPACE)):
        body = merge([body, {"tools": {"execution": {"workspace_dir": str(workspace)}}}])
        notes.append(f"Its workspace is now {workspace}.")

    resolver = shared.resolver({})
    cleaned = clean(Document(body, f"the archive's {id}"), "entity", resolver.layout.shape, Notes())
    own = merge([*_templates(shared, cleaned.body).values(), cleaned.body])
    resolved = resolver.resolve(id, cleaned, excused=own.get("grants", ()))
    servers = own.get("mcp_servers", {})
    grants = {grant for grant in blueprint.grants if resolver.grantable.fault(grant, servers) is None}
    row = EntityRow(resolved.merged["name"], encode(cleaned.body), source, base_dir, encode(resolved.grants))
    EntityWrites({id: row}, [(id, grant) for grant in grants]).write(tx)
    tx.run("UPDATE entities SET paused = ? WHERE id = ?", int(blueprint.paused), id)

    theirs = Scrubber(id, KnownSecrets())(
        {key: value for key, value in defaults.items() if key != "mcp_servers"}
    )
    changed = list(differing_keys(merge([blueprint.defaults, own]), merge([theirs, own])))
    commands = [name for name, server in servers.items() if server.get("command")]
    remarks = {
        "These grants name nothing in this fleet, and were dropped": sorted({*blueprint.grants} - grants),
        "This fleet's default.yaml gives it other settings": changed,
        "These variables are not set here": unset_variables(resolved.merged, secrets),
        f"These MCP servers need their programs here, and start in {base_dir}": commands,
    }
    return notes + [f"{remark}: {listed(names, 30)}." for remark, names in remarks.items() if names]


def _add_skills(tx: Tx, blueprint: Blueprint, shared: Shared) -> Iterator[str]:
    for name, body in blueprint.skills.items():
        try:
            skill = Skill.model_validate(body)
        except ValidationError as error:
            raise BadArchive(f"A skill in the archive is damaged: {explain(error)}") from None
        if not is_name(name):
            raise BadArchive("A skill in the archive has a name that no skill can have.")
        if ("skill", name) not in shared.documents:
            tx.run(
                "INSERT INTO documents (kind, name, body) VALUES ('skill', ?, ?)",
                name,
                encode(skill.model_dump()),
            )
            tx.run("UPDATE fleet SET revision = revision + 1")
            yield f"The skill {name} was added to this fleet."
        elif _document(shared, "skill", name) != body:
            yield f"This fleet has its own skill {name}, which it now uses."


def _document(shared: Shared, kind: str, name: str) -> Body:
    return dict(json.loads(shared.documents.get((kind, name)) or "{}"))


def _templates(shared: Shared, body: Body) -> dict[str, Body]:
    """As far as this fleet has them, the furthest first."""
    found: dict[str, Body] = {}
    while isinstance(name := body.get("extends"), str) and ("template", name) in shared.documents:
        body = _document(shared, "template", name)
        found = {name: body} | found
    return found
