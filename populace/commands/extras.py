import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import configs
from entities.base.home import Home
from entities.base.messages import ModelError
from entities.catalog.files import load
from entities.catalog.plan import Choices, plan
from entities.catalog.problems import find
from entities.catalog.rows import Shared
from entities.config.declaration import Declaration
from entities.models.choice import choose
from entities.tools.family import families_of, load_families


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Default: the examples.")
    ] = None,
) -> None:
    """Print the package's extras that these files need on this machine, with commas between."""
    bundle = load(paths or [configs.folder()], Path.cwd())
    secrets = Home.of(os.environ).secrets(os.environ, *(bundle.folders if paths else [Path.cwd()]))
    entities: list[Declaration] = []
    choices = Choices(skip_unknown_grants=not paths)
    plan(bundle, Shared(), {}, {}, choices, lambda _, resolved: entities.append(resolved.entity))
    families = {name for entity in entities for grant in entity.grants for name in families_of(grant)}
    needed = {family.extra for family in load_families(families).values()}
    platforms = (each for entity in entities for each in find(entity.merged, ("presence", "platforms")) or ())
    needed |= {platform["type"] for platform in platforms} - {"cli"}
    if os.environ.get("POPULACE_DATABASE_URL"):
        needed.add("postgres")
    for inference in {
        server for entity in entities for server in (entity.inference, *entity.inference.fallback)
    }:
        with suppress(ModelError):
            if asyncio.run(choose(inference, secrets)).provider == "embedded":
                needed.add("embedded")
    print(",".join(sorted(filter(None, needed))))
