import asyncio
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from entities.base.home import Home
from entities.cli.terminal import Paths, Prune


def command(
    paths: Paths,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The bridge's port: as before, or 7700. 0 takes any free one."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            help="The address that the bridge listens on: as before, or 127.0.0.1. It speaks plain HTTP."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the nodes, print the difference and change nothing.")
    ] = False,
    prune: Prune = False,
) -> None:
    """Start or update the fleet on a running Ray cluster. It outlives this command.

    Usually: ray job submit --working-dir DIR -- populace deploy .
    """
    from cluster.deploy.folder import Folder
    from cluster.deploy.joining import joined

    home, report = Home.of(os.environ), partial(print, flush=True)
    folder = Folder.read(paths, Path.cwd(), home)
    with joined():
        from cluster.deploy.rollout import Target, deploy

        deployed = asyncio.run(
            deploy(
                Target(home, outlives_caller=True),
                folder,
                host=host,
                port=port,
                prune=prune,
                dry_run=dry_run,
                report=report,
            )
        )
    for url in deployed.bridges:
        report(f"Bridge: {url}")
    if not dry_run:
        token = "$POPULACE_TOKEN" if os.environ.get("POPULACE_TOKEN") else home.root / "token"
        report(f"The fleet is up in the namespace {deployed.namespace}. The Operator's token is in {token}.")
