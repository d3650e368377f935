"""What a change to the catalog adds to the audit trail."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256

from entities.store.audit import Change
from entities.store.revisions import State


def of_entity(id: str, before: State, after: State) -> Iterator[Change]:
    if before.declaration != after.declaration:
        old, new = (text and json.loads(text) for text in (before.declaration, after.declaration))
        yield Change(
            f"entity.{'declared' if old is None else 'deleted' if new is None else 'changed'}",
            id,
            old,
            new,
            id,
        )
    yield from (Change("grant.added", grant, entity=id) for grant in sorted(after.grants - before.grants))
    yield from (Change("grant.removed", grant, entity=id) for grant in sorted(before.grants - after.grants))


def of_documents(
    before: Mapping[tuple[str, str], str], after: Mapping[tuple[str, str], str]
) -> Iterator[Change]:
    """Each is JSON, by its kind and name. A skill may be large, so a digest stands for it."""
    for kind, name in sorted({*before, *after}):
        if (texts := (before.get((kind, name)), after.get((kind, name))))[0] != texts[1]:
            old, new = (
                text
                and (
                    {"digest": sha256(text.encode()).hexdigest()[:12]}
                    if kind == "skill"
                    else json.loads(text)
                )
                for text in texts
            )
            yield Change(
                f"{kind}.{'added' if old is None else 'removed' if new is None else 'changed'}",
                name,
                old,
                new,
            )
