"""Works out what a bundle changes, given the catalog as it was. This touches no store."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from entities.base.errors import ConfigError
from entities.base.manifests import registry
from entities.catalog.changes import Change, Changes, differing_keys
from entities.catalog.cleaning import NAME_RULE, Kind, Notes, clean, is_name
from entities.catalog.files import Bundle, File
from entities.catalog.granting import is_pattern, server_of
from entities.catalog.parsing import parse
from entities.catalog.persona import persona_texts, still_in
from entities.catalog.problems import Document, Problems, did_you_mean, listed, shown
from entities.catalog.resolving import Resolved, Resolver
from entities.catalog.rows import EntityRow, EntityWrites, ServerRow, Shared, encode, stored
from entities.catalog.three_way import three_way
from entities.config.declaration import Declaration
from entities.config.merging import as_settings, merge_entity
from entities.store import capabilities
from entities.store.declarations import DEFAULTS
from entities.tools.hooks import VALIDATE_FLEET


@dataclass(frozen=True, slots=True)
class Choices:
    prune: bool = False
    force: bool = False
    """Where a file and the bridge both changed a value, the file wins. Without it, the stored value stays."""
    restore: bool = False
    """A file under a deleted Entity's id brings it back, with its data."""
    rebase: bool = False
    """Relative paths start at the files' folder, also in a fleet that `keeps_folders`."""
    skip_unknown_grants: bool = False
    """For the example Entities, which must start whichever capabilities there are."""


@dataclass(slots=True)
class Plan:
    shared: Shared
    """As it will be."""
    writes: EntityWrites = field(default_factory=EntityWrites)
    pruned: list[str] = field(default_factory=list)
    declared: dict[str, str] = field(default_factory=dict)
    """The Entities in the files, and where each stands."""
    conflicts: list[str] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)
    notes: Notes = field(default_factory=Notes)


def plan(
    bundle: Bundle,
    shared: Shared,
    entities: Mapping[str, EntityRow],
    deleted: Mapping[str, str | None],
    choices: Choices,
    watch: Callable[[str, Resolved], None] = lambda id, resolved: None,
) -> Plan:
    """`watch` is shown each Entity in the files, once it has passed its own checks."""
    return _Planner(bundle, shared, entities, deleted, choices, watch).run()


class _Planner:
    def __init__(
        self,
        bundle: Bundle,
        shared: Shared,
        entities: Mapping[str, EntityRow],
        deleted: Mapping[str, str | None],
        choices: Choices,
        watch: Callable[[str, Resolved], None],
    ) -> None:
        self._bundle, self._old, self._entities, self._deleted = bundle, shared, entities, deleted
        self._choices, self._prune, self._watch = choices, choices.prune, watch
        self._layout = shared.layout()
        keeps_folders = shared.keeps_folders and not choices.rebase
        self._plan = Plan(
            Shared(dict(shared.documents), dict(shared.servers), keeps_folders, shared.unavailable)
        )
        self._fresh: dict[tuple[str, str], Document] = {}
        self._warned: dict[str, list[str]] = defaultdict(list)
        """For each warning, the Entities that it is about."""
        self._peers: dict[str, str] = {}
        """Each id in an `entity:` grant, and where it stands. It may be declared further on."""
        self._changed_documents: set[tuple[str, str]] = set()
        self._to_compare: dict[str, dict[str, tuple[Declaration, Document]]] = {}
        """For each capability with a `validate_fleet`, the Entities for which it is active."""

    def run(self) -> Plan:
        resolver = None
        with Problems() as problems:
            with problems.gather():
                resolver = self._take_shared(problems)
            for file in self._bundle.files:
                if file.kind == "entities":
                    with problems.gather():
                        self._take_entities(file, resolver, problems)
            self._compare(problems)
        assert resolver is not None
        others = {id: row for id, row in self._entities.items() if id not in self._plan.declared}
        if self._prune:
            self._plan.pruned = [id for id, row in others.items() if row.source == "file"]
        for id in self._plan.pruned:
            del others[id]
            self._plan.changes.changes.append(Change(action="removed", kind="entity", name=id))
        with Problems() as problems:
            self._check_peers(others, problems)
            for id, row in others.items() if self._plan.shared != self._old else ():
                with problems.gather():
                    resolved = resolver.resolve(id, stored(row.declaration, f"Entity {id}"))
                    self._record(id, resolved, row)
        if self._prune and self._bundle.has_folder:
            self._prune_documents({**others, **self._plan.writes.rows}, resolver)
        self._plan.changes.changes[:0] = self._shared_changes()
        self._plan.changes.warnings += self._warnings()
        return self._plan

    def _take_shared(self, passable: Problems) -> Resolver:
        """Raises if Entities can't be checked against these. Lesser mistakes go to `passable`."""
        documents = self._plan.shared.documents
        with Problems() as problems:
            for file in self._bundle.files:
                if file.kind != "entities":
                    with problems.gather():
                        self._take_document(file, passable)
            for name, skill in self._bundle.skills.items():
                if not is_name(name):
                    problems.add(f"skills/{shown(name)}: not a skill's name: {NAME_RULE}")
                if not (skill.fault and self._has_working_skill(name)):
                    documents["skill", name] = encode(skill.model_dump())
        self._changed_documents = {
            key
            for key, body in documents.items()
            if key[0] != "skill" and body != self._old.documents.get(key)
        }
        if defaults := self._fresh.get(DEFAULTS):
            self._plan.shared.resolver(self._fresh).check_defaults()
            self._take_servers(defaults)
        resolver = self._plan.shared.resolver(self._fresh)
        for name, template in resolver.templates.items():
            with passable.gather():
                resolver.resolve(
                    name, template, excused=self._removed_servers(self._old.documents.get(("template", name)))
                )
        return resolver

    def _take_document(self, file: File, strays: Problems) -> None:
        key = DEFAULTS if file.kind == "defaults" else (file.kind, file.name)
        if key in self._fresh:
            raise ConfigError(
                f"{file.path}: {self._fresh[key].source} takes the same place. Keep one of them."
            )
        if not is_name(key[1]):
            raise ConfigError(f"{file.path}: not a template's name: {NAME_RULE}")
        documents = parse(file.text, file.path)
        document = next(documents, Document({}, file.path))
        if second := next(documents, None):
            raise ConfigError(second.problem((), "this file takes one document, and this is a second"))
        kind: Kind = "defaults" if file.kind == "defaults" else "template"
        document = self._fresh[key] = clean(document, kind, self._layout.shape, self._plan.notes, strays)
        self._plan.shared.documents[key] = _unless_same(self._old.documents.get(key), document.body)

    def _take_servers(self, defaults: Document) -> None:
        servers = self._plan.shared.servers
        for name in [name for name, server in servers.items() if server.source == "file"]:
            del servers[name]
        with Problems() as problems:
            for name, server in as_settings(defaults.body).mcp_servers.items():
                if name in servers:
                    taken = (
                        "a server of this name was registered through the API. Remove it, or rename this one."
                    )
                    problems.add(defaults.problem(("mcp_servers", name), taken))
                file = next(file for file in self._bundle.files if file.kind == "defaults")
                folder = self._folder(file, self._old.servers.get(name), f"mcp:{name}")
                servers[name] = ServerRow("file", None, encode(server.model_dump()), folder)

    def _folder(self, file: File, old: EntityRow | ServerRow | None, name: str) -> str:
        folder = file.folder or self._bundle.base_dir
        if old is None or old.base_dir == folder or old.source != "file":
            return folder
        if not (self._plan.shared.keeps_folders and os.path.isdir(old.base_dir)):
            return folder
        warning = f"relative paths still start at {old.base_dir}. `apply --rebase` starts them at {folder}"
        self._warned[warning].append(name)
        return old.base_dir

    def _removed_servers(self, body: str | None) -> list[str]:
        """The grants that were applied before, and whose server has since been removed through the bridge."""
        grants = json.loads(body).get("grants", ()) if body and "mcp:" in body else ()
        return [grant for grant in grants if server_of(grant) not in (None, *self._old.servers)]

    def _take_entities(self, file: File, resolver: Resolver | None, problems: Problems) -> None:
        """With no resolver, only the syntax and the keys are checked."""
        document = None
        for document in parse(file.text, file.path):
            with problems.gather():
                cleaned = clean(document, "entity", self._layout.shape, self._plan.notes, problems)
                if resolver:
                    self._take_entity(file, cleaned, resolver)
        if document is None:
            if self._prune or len(self._bundle.files) == 1:  # one that was cut short must not cost its Entity
                raise ConfigError(f"{file.path} declares nothing. Write `name: …` in it, or delete it.")
            self._plan.changes.warnings.append(f"{file.path} declares nothing")

    def _take_entity(self, file: File, document: Document, resolver: Resolver) -> None:
        where = ("id",) if "id" in document.body else ()
        id = document.body.pop("id", file.name)
        if not is_name(id):
            fix = "" if where else ". Rename the file, or give an `id`."
            raise ConfigError(document.problem(where, f"`{shown(str(id))}` is not an id: {NAME_RULE}{fix}"))
        if first := self._plan.declared.get(id):
            raise ConfigError(
                document.problem(where, f"`{id}` is also declared at {first}. Give each its own `id`.")
            )
        self._plan.declared[id] = document.problem((), "")
        old = self._entities.get(id)
        excused = self._removed_servers(old.applied or old.declaration) if old else []
        if self._choices.skip_unknown_grants:
            for grant in list(filter(resolver.grantable.fault, document.body["grants"])):
                document.body["grants"].remove(grant)
                self._warned[f"no capability gives `{grant}`, so it is left out"].append(id)
        resolved = resolver.resolve(id, document, excused=excused)
        for grant in set(excused) & set(document.body.get("grants", ())) - set(resolved.grants):
            self._warned[f"`{grant}` names a server that was removed, and grants nothing"].append(id)
        if id in self._deleted and not self._choices.restore:
            return self._leave_deleted(id, document)
        row = self._merge(id, document, old)._replace(base_dir=self._folder(file, old, id))
        if row.declaration != row.applied:
            resolved = resolver.resolve(id, stored(row.declaration, f"Entity {id}, merged with {file.path}"))
        if not self._record(id, resolved, row):
            self._plan.changes.unchanged += 1
        had = json.loads(old.declared_grants) if old else ()
        for grant in resolved.ungranted:
            if grant != "sandbox" or grant in had or not resolver.uses_execution(resolved):
                self._warned[f"only `grants` grants. If it is to have `{grant}`, add that there"].append(id)
        if not resolved.grants and old is None:
            self._warned["no grants, and so only the tools that are always on"].append(id)
        for warning in resolved.warnings:
            self._warned[warning].append(id)
        for grant in resolver.switched_off(resolved):
            self._warned[f"`{grant}` is granted, but gives nothing until it has `enabled: true`"].append(id)
        for index, grant in enumerate(resolved.merged.get("grants", ())):
            if grant.startswith("entity:") and not is_pattern(grant) and not resolved.grants_from.stored:
                self._peers[grant.removeprefix("entity:")] = resolved.grants_from.problem(
                    ("grants", index), ""
                )
        for hook in VALIDATE_FLEET.active(resolved.entity, resolved.grants):
            self._to_compare.setdefault(hook, {})[id] = resolved.entity, document
        self._watch(id, resolved)

    def _leave_deleted(self, id: str, document: Document) -> None:
        advice = (
            "`apply --restore` brings it back with its data, and `populace delete ID --purge` frees its id"
        )
        if json.loads(self._deleted[id] or "null") == document.body:
            self._warned[f"it stays deleted. {advice}"].append(id)
        else:
            self._plan.conflicts.append(f"{id} is the id of a deleted Entity. {advice}.")

    def _merge(self, id: str, document: Document, old: EntityRow | None) -> EntityRow:
        if old is None:
            return EntityRow("", text := encode(document.body), "file", "", "", text)
        applied = json.loads(old.applied) if old.applied else None
        merged = three_way(applied, json.loads(old.declaration), document.body, force=self._choices.force)
        if merged.conflicts:
            self._plan.conflicts.append(
                f"{id}: {listed(merged.conflicts)}: the file differs from what was saved through the console or "
                "API. Put the saved value in the file, or take the file's with `apply --force`."
            )
        elif saved := list(differing_keys(document.body, merged.declaration)):
            self._warned[f"{listed(saved)} stays as it was saved through the console or API"].append(id)
        declaration = _unless_same(old.declaration, merged.declaration)
        noted = None if merged.conflicts and applied is None else _unless_same(declaration, merged.applied)
        words = [text for text in json.loads(old.players_words) if text not in persona_texts(document.body)]
        return EntityRow("", declaration, "file", "", "", noted, still_in(words, merged.declaration))

    def _compare(self, problems: Problems) -> None:
        for name, entities in self._to_compare.items():
            validate_fleet = VALIDATE_FLEET.of(registry().usable[name])
            for found in validate_fleet([entity for entity, _ in entities.values()]) or ():
                if found.is_warning:
                    self._warned[found.text].append(found.entity)
                else:
                    problems.add(entities[found.entity][1].problem(found.path, found.text))

    def _record(self, id: str, resolved: Resolved, row: EntityRow) -> bool:
        old = self._entities.get(id)
        new = row._replace(name=resolved.merged["name"], declared_grants=encode(resolved.grants))
        details = [] if new == old else self._plan.writes.add(id, old, new)
        inherited = self._inherited_changes(id, resolved, old) if old else []
        if old and new._replace(applied=old.applied) == old and not inherited:
            return False
        if old:
            details[:0] = differing_keys(json.loads(old.declaration), json.loads(new.declaration))
            details += [f"relative paths now start from {new.base_dir}"] * (old.base_dir != new.base_dir)
            details += ["now from a file"] * (old.source != new.source)
            details += [key for key in inherited if key not in details]
        change = Change(action="changed" if old else "added", kind="entity", name=id, details=details)
        self._plan.changes.changes.append(change)
        return True

    def _inherited_changes(self, id: str, resolved: Resolved, old: EntityRow) -> list[str]:
        if not self._changed_documents:
            return []
        layers = [json.loads(old.declaration)]
        while template := layers[0].get("extends"):
            layers.insert(0, self._old_document("template", template))
        before = merge_entity(id, self._old_document(*DEFAULTS), layers)
        return [key for key in differing_keys(before, resolved.merged) if key != "grants"]

    def _old_document(self, kind: str, name: str) -> dict[str, Any]:
        return dict(json.loads(self._old.documents.get((kind, name), "{}")))

    def _check_peers(self, others: Mapping[str, EntityRow], problems: Problems) -> None:
        for id, place in self._peers.items():
            if id not in self._plan.declared and id not in others:
                hint = did_you_mean(id, [*self._plan.declared, *others][:1000])
                problems.add(f"{place}: `entity:{shown(id)}` names no Entity.{hint}")

    def _prune_documents(self, rows: Mapping[str, EntityRow], resolver: Resolver) -> None:
        """Templates and skills that left the folder go too, once no declaration needs them."""
        rows = {id: self._entities[id] for id in self._plan.declared.keys() & self._entities.keys()} | dict(
            rows
        )
        keep = {DEFAULTS, *self._fresh, *(("skill", name) for name in self._bundle.skills)}
        if keep >= self._plan.shared.documents.keys():
            return
        bodies = [
            *(json.loads(row.declaration) for row in rows.values()),
            *(d.body for d in self._fresh.values()),
        ]
        for body in bodies:  # the list grows by each template that is kept
            keep.update(
                ("skill", grant[6:]) for grant in body.get("grants", ()) if grant.startswith("skill:")
            )
            if (name := body.get("extends")) and ("template", name) not in keep:
                keep.add(("template", name))
                bodies.append(resolver.templates[name].body)
        documents = {key: body for key, body in self._plan.shared.documents.items() if key in keep}
        self._plan.shared = replace(self._plan.shared, documents=documents)

    def _shared_changes(self) -> Iterator[Change]:
        def bodies(shared: Shared) -> dict[tuple[str, str], str]:
            servers = {("server", name): encode(_described(row)) for name, row in shared.servers.items()}
            return shared.documents | servers

        old, new = bodies(self._old), bodies(self._plan.shared)
        for (kind, name), body in {**old, **new}.items():
            if (kind, name) not in new or (kind, name) not in old:
                yield Change(action="added" if (kind, name) in new else "removed", kind=kind, name=name)
            elif body != old[kind, name]:
                details = list(differing_keys(json.loads(old[kind, name]), json.loads(body)))
                yield Change(action="changed", kind=kind, name=name, details=details)

    def _has_working_skill(self, name: str) -> bool:
        return bool(json.loads(self._old.documents.get(("skill", name)) or "{}").get("description"))

    def _warnings(self) -> Iterator[str]:
        yield from capabilities.warnings(self._old.unavailable)
        for source, keys in self._plan.notes.unused.items():
            yield f"{source}: populace has no use for {listed(keys, 60)}"
        yield from self._bundle.warnings
        for name, skill in self._bundle.skills.items():
            if skill.fault:
                result = "stays as it was last applied" if self._has_working_skill(name) else "can't be used"
                yield f"skill {name} {result}: skills/{name}/SKILL.md: {skill.fault}"
            elif skill.left_out:
                reasons = (f"{shown(path)} ({reason})" for path, reason in skill.left_out.items())
                yield f"skill {name} is stored without {listed(reasons)}"
        for warning, ids in self._warned.items():
            yield f"{listed(ids)}: {warning}"


def _described(server: ServerRow) -> dict[str, object]:
    return {**json.loads(server.body), "base_dir": server.base_dir}


def _unless_same(old: str | None, body: object) -> str:
    """The same keys in another order are no change."""
    new = encode(body)
    return old if old and (old == new or json.loads(old) == body) else new
