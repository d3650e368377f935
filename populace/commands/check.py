import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from entities.base.home import Home
from entities.catalog.check import Checked, Report, check
from entities.catalog.files import load
from entities.catalog.problems import listed
from entities.cli.terminal import Paths

MAX_LISTED, MAX_GROUPS = 12, 8


def command(
    paths: Paths,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each Entity's resolved declaration.")
    ] = False,
    every: Annotated[bool, typer.Option("--all", help=f"List each Entity, also past {MAX_LISTED}.")] = False,
) -> None:
    """Validate files and show each Entity's tools and where it will run. No fleet is needed."""
    bundle = load(paths, Path.cwd())
    report = check(bundle, Home.of(os.environ).secrets(os.environ, *bundle.folders))
    if as_json:
        entities = {id: entity.declaration() for id, entity in report.entities.items()}
        typer.echo(json.dumps({"entities": entities, "warnings": report.warnings}, indent=2))
    else:
        typer.echo("\n".join(_lines(report, every)))


def _about(entity: Checked) -> Iterator[str]:
    yield f"  runs in {f'its own actor: {entity.own_actor}' if entity.own_actor else 'a shared host'}"
    width = max(map(len, entity.tools), default=0)
    yield from (f"  {grant:{width}}  {', '.join(tools)}" for grant, tools in entity.tools.items())
    yield from (f"  ! {family}: {reason}" for family, reason in entity.lacks.items())


def _lines(report: Report, every: bool) -> Iterator[str]:
    if every or len(report.entities) <= MAX_LISTED:
        for id, entity in report.entities.items():
            yield f"{id} ({entity.resolved.merged['name']})"
            yield from _about(entity)
    else:
        alike: dict[tuple[str, ...], list[str]] = {}
        for id, entity in report.entities.items():
            alike.setdefault(tuple(_about(entity)), []).append(id)
        groups = sorted(alike.items(), key=lambda group: ("  !" not in "".join(group[0]), -len(group[1])))
        for about, ids in groups[:MAX_GROUPS]:
            yield from (listed(ids, 3), *about)
        if rest := sum(len(ids) for _, ids in groups[MAX_GROUPS:]):
            yield f"And {rest:,} with other tools. --all lists each."
    yield from (f"warning: {warning}" for warning in report.warnings)
    count = len(report.entities)
    if shared := sum(not entity.own_actor for entity in report.entities.values()):
        yield f"In shared hosts: {shared:,}. In actors of their own: {count - shared:,}."
    yield f"{count:,} {'Entity is' if count == 1 else 'Entities are'} valid."
