"""The `populace` command. A subcommand is in `populace.commands` or in a capability, and is imported when it is run."""

import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

import typer

from entities.base.errors import CapabilityError, UserError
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
    ours = [module.name for module in iter_modules(commands.__path__)]
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.info.context_settings = {"help_option_names": ["-h", "--help"]}
    app.callback(help="Persistent AI Entities on Ray.")(lambda: None)
    for name, command in _commands(ours, wanted):
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _commands(ours: list[str], wanted: Sequence[str]) -> Iterator[tuple[str, Any]]:
    theirs = {}
    if not set(ours) & set(wanted):
        from entities.base.manifests import registry

        theirs = registry().commands
    every = sorted({*ours, *theirs})
    for name in [name for name in every if name in wanted] or every:
        try:
            if name in ours:
                yield name, import_module(f"{commands.__name__}.{name}").command
            else:
                yield name, theirs[name].load("commands").COMMANDS[name]
        except CapabilityError as error:
            print(f"populace: {error}", file=sys.stderr)
