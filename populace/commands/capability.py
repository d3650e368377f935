import re
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.base.manifests import NAME_PATTERN, registry
from entities.cli.terminal import plain, print_table

command = typer.Typer(help="List the installed capabilities, or start a new one.", no_args_is_help=True)


@command.command("list")
def list_() -> None:
    """List the capabilities on this machine. Exits 1 if one can't be used."""
    from entities.catalog.layout import layout

    layout()  # this finds those that fail to import
    found = registry()
    rows = ((name, ", ".join(each.grants), each.summary) for name, each in sorted(found.usable.items()))
    print_table(["NAME", "GRANTS", "SUMMARY"], rows)
    for problem in found.problems.values():
        print(plain(problem))
    raise typer.Exit(bool(found.problems))


@command.command()
def new(name: Annotated[str, typer.Argument(help="Also its grant, and its folder here.")]) -> None:
    """Write a package with one tool, a table, a hook and a test."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError("A capability's name has up to 40 of a-z, 0-9 and _, and starts with a letter.")
    if name in (*registry().usable, *registry().families, *registry().bundles, "always"):
        raise UserError(f"There already is a capability or a grant named {name}.")
    if (folder := Path(name)).exists():
        raise UserError(f"{folder} exists. Remove it, or choose another name.")
    templates = Path(__file__).parents[1] / "new_capability"
    try:
        for template in templates.rglob("*.template"):
            path = folder / str(template.relative_to(templates).with_suffix("")).replace("NAME", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(template.read_text("utf-8").replace("NAME", name), "utf-8")
    except OSError as error:
        raise UserError(f"Can't write {folder}: {error.strerror}.") from None
    print(f"Wrote {folder}/. Next:\n  pip install -e './{folder}[test]'\n  pytest {folder}")
    print(f"Then add `{name}` to an Entity's grants, and start the fleet again.")
