"""`populace executor`"""

import asyncio
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.base.home import Home
from entities.capabilities.execution.bubblewrap import find_bubblewrap
from entities.capabilities.execution.executor.server import serving


def command(
    root: Annotated[
        Path | None, typer.Option(help="Holds a workspace for each Entity. Default: `executor` in the home.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 7710,
    token_env: Annotated[str, typer.Option(help="The variable that holds the token.")] = "EXECUTOR_TOKEN",
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Run commands with no sandbox, where bubblewrap can't work.")
    ] = False,
) -> None:
    """Run Entities' commands and keep their workspaces, for a fleet that sets tools.execution.base_url."""
    home = Home.of(os.environ)
    token = home.secrets(os.environ, Path()).require(token_env)
    if not unconfined and isinstance(reason := find_bubblewrap(os.environ), str):
        raise UserError(
            f"There is no sandbox: {reason}. With --unconfined, commands run without one, and can reach "
            "each other's workspaces and this token."
        )
    folder = (root or home.root / "executor").expanduser().absolute()

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(folder, token, os.environ, confined=not unconfined, host=host, port=port) as bound:
            how = "unconfined" if unconfined else "sandboxed"
            typer.echo(f"Executor at http://{host}:{bound} ({how}), with workspaces in {folder}")
            await stop.wait()

    asyncio.run(serve())


COMMANDS = {"executor": command}
