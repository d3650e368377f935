import asyncio
import os
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from cluster.drill.plan import Plan
from entities.base.errors import UserError
from entities.base.home import Home
from entities.cli.terminal import AsJson, plain, print_json

_USUAL = Plan()


def command(
    entities: Annotated[int, typer.Option(help="How many to declare.")] = _USUAL.entities,
    messages: Annotated[int, typer.Option(help="How many to send.")] = _USUAL.messages,
    rate: Annotated[float, typer.Option(help="Messages a second; 0 sends all at once.")] = _USUAL.rate,
    skew: Annotated[float, typer.Option(help="Zipf exponent; 0 takes the Entities in turn.")] = _USUAL.skew,
    tools: Annotated[float, typer.Option(help="The share of turns that call a tool.")] = _USUAL.tools,
    faults: Annotated[int, typer.Option(help="How many actors to kill -9.")] = _USUAL.faults,
    max_awake: Annotated[int, typer.Option(help="Places on each node.")] = _USUAL.max_awake,
    shared: Annotated[int, typer.Option(help="How many of them run in shared hosts.")] = _USUAL.shared,
    model_seconds: Annotated[float, typer.Option(help="For a model or tool call.")] = _USUAL.model_seconds,
    timeout: Annotated[float, typer.Option(help="Seconds until a message is lost.")] = _USUAL.timeout,
    seed: Annotated[int, typer.Option(help="The same seed sends the same traffic.")] = _USUAL.seed,
    cluster: Annotated[
        bool | None,
        typer.Option(
            "--cluster/--local", help="Default: the cluster if RAY_ADDRESS is set, as in a Ray job."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The reports' folder. Default: this one, or drills/ in a cluster's home."),
    ] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only remove what a drill that was killed left behind.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test a throwaway fleet under load and faults. Exits with 1 if anything was lost or doubled."""
    given = {name: value for name, value in locals().items() if name in Plan.model_fields}
    from cluster.drill import figures, page
    from cluster.drill.throwaway import new_name, throwaway

    try:
        plan = Plan(**given)
    except ValidationError as error:
        flags = (f"--{str(each['loc'][0]).replace('_', '-')}: {each['msg']}" for each in error.errors())
        raise UserError("; ".join(flags)) from None
    on_cluster = bool(os.environ.get("RAY_ADDRESS")) if cluster is None else cluster
    report = partial(print, file=sys.stderr, flush=True)
    if remove:
        with throwaway(remove, on_cluster=on_cluster) as fleet:
            asyncio.run(fleet.end_actors())
        return report(f"Nothing is left of {remove}.")

    folder = _writable(out or (Home.of(os.environ).root / "drills" if on_cluster else Path()))
    name = new_name()
    report(f"Starting {name} on {'the cluster' if on_cluster else 'a private Ray'}.")
    try:
        # Ray prints a paragraph for each worker that a fault kills.
        with redirect_stdout(StringIO()), throwaway(name, on_cluster=on_cluster) as fleet:
            result = asyncio.run(
                fleet.drill(plan, report, lambda so_far: report(figures.progress_line(so_far)))
            )
    except (asyncio.CancelledError, KeyboardInterrupt):
        report("The drill was stopped, and its fleet removed.")
        raise typer.Exit(130) from None
    found = figures.figures(result)
    saved = page.save(found, folder, name)
    if as_json:
        print_json(found)
    else:
        print(plain("\n".join(figures.lines(found))), flush=True)
    report(f"Reports: {', '.join(map(str, saved))}")
    raise typer.Exit(0 if found["passed"] else 1)


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Can't write the reports to {folder}: {error.strerror}. Use --out.") from None
    return folder.absolute()
