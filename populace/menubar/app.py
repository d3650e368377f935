"""The command, and the menu, which rumps draws."""

import subprocess
import sys
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.base.extras import require_extra
from populace.menubar.launcher import Launcher, State

_TITLES: dict[State, str] = {"stopped": "○", "starting": "◐", "running": "●", "stopping": "◑"}
_REFRESH_SECONDS = 2


def main() -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(_command)
    try:
        app(prog_name="populace-menubar")
    except UserError as error:
        print(f"populace-menubar: {error}", file=sys.stderr)
        sys.exit(2)


def _command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", exists=True, help="As for `populace up`.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The bridge's port.")] = 7700,
) -> None:
    """Start and stop a fleet, and open its console, from the menu bar of a Mac."""
    if sys.platform != "darwin":
        raise UserError("This needs macOS. Use `populace up` here.")
    require_extra("launcher-macos")
    _show(Launcher(paths or [], port))


def choices(launcher: Launcher) -> dict[str, Callable[[], object] | None]:
    """The menu's items, each with what it does, or None while it is greyed out."""
    state = launcher.state()
    return {
        f"The fleet is {state}": None,
        "Start": launcher.start if state == "stopped" else None,
        "Stop": launcher.stop if state in ("starting", "running") else None,
        "Open Console": (lambda: _open(launcher.console())) if state == "running" else None,
        "Settings…": lambda: _open(launcher.settings()),
        "Show Log": (lambda: _open(launcher.log)) if launcher.log.exists() else None,
    }


def _open(target: Path | str) -> None:
    if isinstance(target, Path):
        subprocess.run(["open", str(target)], check=False)
    else:
        webbrowser.open(target)  # unlike `open`, it keeps the link's token off the command line


def _show(launcher: Launcher) -> None:
    import rumps

    items = [rumps.MenuItem(title) for title in choices(launcher)]
    app = rumps.App("populace", menu=items)

    def clicked(item: rumps.MenuItem) -> None:
        try:
            if action := choices(launcher).get(item.title):
                action()
        except UserError as error:
            rumps.alert("populace", str(error))
        refresh()

    def refresh(_: object = None) -> None:
        app.title = f"{_TITLES[launcher.state()]} populace"
        for item, (title, action) in zip(items, choices(launcher).items(), strict=True):
            item.title = title
            item.set_callback(clicked if action else None)
        if failure := launcher.failure():
            rumps.alert("The fleet has stopped", failure)

    rumps.events.before_quit.register(launcher.quit)
    rumps.timer(_REFRESH_SECONDS)(refresh)
    app.run()
