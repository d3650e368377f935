import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import configs
from entities.catalog.check import check
from entities.config.files import load
from entities.config.merging import as_declaration
from entities.home import Home
from entities.models.choice import choose
from entities.models.messages import ModelError
from entities.tools.family import families_of, load_family


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Default: the examples.")
    ] = None,
) -> None:
    """Print the package's extras that these files need on this machine, with commas between."""
    bundle = load(paths or [configs.folder()], Path.cwd())
    secrets = Home.of(os.environ).secrets(os.environ, *(bundle.folders if paths else [Path.cwd()]))
    checked = [entity.resolved for entity in check(bundle, secrets).entities.values()]
    entities = [as_declaration(resolved.merged, bundle.base_dir) for resolved in checked]
    families = {name for resolved in checked for grant in resolved.grants for name in families_of(grant)}
    needed = {load_family(name).extra for name in families}
    needed |= {bot.type for entity in entities for bot in entity.presence.bots}
    if os.environ.get("POPULACE_DATABASE_URL"):
        needed.add("postgres")
    for inference in {
        server for entity in entities for server in (entity.inference, *entity.inference.fallback)
    }:
        with suppress(ModelError):
            if asyncio.run(choose(inference, secrets)).provider == "embedded":
                needed.add("embedded")
    print(",".join(sorted(filter(None, needed))))
