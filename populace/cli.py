"""The `populace` command. Each subcommand is a module of `populace.commands`, imported when it is run."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

import typer

from entities.errors import UserError
from populace import commands


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        return print(f"populace {version('populace')}")
    try:
        application(sys.argv[1:2])(prog_name="populace")
    except UserError as error:
        print(f"populace: {error}", file=sys.stderr)
        sys.exit(2)


def application(wanted: Sequence[str] = ()) -> typer.Typer:
    """With the `wanted` subcommands or, if none of them exists, with all."""
    # A trailing underscore lets a command be named like a Python keyword.
    modules = {module.name.rstrip("_"): module.name for module in iter_modules(commands.__path__)}
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Persistent AI Entities on Ray.")(lambda: None)
    for name in modules.keys() & wanted or modules:
        command = import_module(f"{commands.__name__}.{modules[name]}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
