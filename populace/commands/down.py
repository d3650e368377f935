import asyncio
import os
from typing import Annotated

import typer

from entities.base.errors import NotFound
from entities.base.home import Home


def command(
    namespace: Annotated[
        str | None, typer.Option(help="The fleet's Ray namespace. Default: that of the fleet in this home.")
    ] = None,
) -> None:
    """Remove a deployed fleet's actors from the cluster, and keep its data."""
    from cluster.deploy.joining import joined

    home = Home.of(os.environ)
    if not (name := namespace or home.read("namespace")):
        raise NotFound(
            f"No fleet was deployed from {home.root}. Set POPULACE_HOME, or give --namespace. "
            "Ctrl-C stops a fleet that `populace up` started."
        )
    with joined():
        from cluster.deploy import removal

        async def down() -> int:
            found = await removal.identity(name)
            if found and not namespace and found["home"] != str(home.root):
                return 0  # another fleet has taken the namespace since
            return await removal.down(name)

        removed = asyncio.run(down())
    if removed:
        typer.echo(f"Removed {removed} actors from the namespace {name}. The store and the home are kept.")
    else:
        typer.echo(f"The fleet is not running in the namespace {name}.")
