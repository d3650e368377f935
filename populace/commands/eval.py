import asyncio
import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from entities.base.errors import ConfigError, UserError
from entities.cli.terminal import console, one_line, plain, print_table

if TYPE_CHECKING:
    from entities.base.secrets import Secrets
    from entities.catalog.files import Bundle
    from populace.evaluation.cases import Case
    from populace.evaluation.coding import Limits
    from populace.evaluation.runner import Run


class Agent(StrEnum):
    POPULACE = "populace"
    MINI = "mini-swe-agent"


def command(
    path: Annotated[
        Path, typer.Argument(help="A fleet's folder, to run all of its evals/, or a file or folder in there.")
    ] = Path(),
    fleet: Annotated[
        Path | None, typer.Option(help="Take the Entities from here. PATH then holds only cases.")
    ] = None,
    match: Annotated[str, typer.Option("--match", "-k", help="Only cases with this in their name.")] = "",
    repeat: Annotated[int, typer.Option(min=1, max=1000, help="Run each case so many times.")] = 1,
    timeout: Annotated[
        float, typer.Option(min=0.001, help="Seconds for one step, or one coding case.")
    ] = 900,
    agent: Annotated[
        list[Agent] | None, typer.Option(help="Who works on coding cases. Give it twice to compare the two.")
    ] = None,
    max_calls: Annotated[int, typer.Option(min=1, max=10_000, help="Model calls for one coding case.")] = 40,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write JUnit XML here.")] = None,
) -> None:
    """Test what Entities do, on a throwaway fleet with their real model. Exits with 1 if a case misses."""
    from cluster.up import ready_models
    from entities.base.home import Home
    from entities.catalog.check import check
    from entities.catalog.files import load
    from entities.catalog.problems import did_you_mean
    from entities.config.merging import as_declaration
    from populace.evaluation import mini, report
    from populace.evaluation.cases import FOLDER, load_cases
    from populace.evaluation.coding import Limits

    holders = (each.parent for each in (path.absolute(), *path.absolute().parents) if each.name == FOLDER)
    fleet = fleet or (None if (path / FOLDER).is_dir() else next(holders, None))
    if fleet is None and path.is_file():
        raise UserError(f"{path} is in no folder named {FOLDER}. Say where its Entities are with --fleet.")
    cases = load_cases([path if fleet else path / FOLDER])
    if not (cases := [(file, case) for file, case in cases if match.casefold() in case.name.casefold()]):
        raise UserError(f"No case has {match!r} in its name.")
    agents = list(dict.fromkeys(agent or [Agent.POPULACE]))
    if Agent.MINI in agents:
        mini.library()
    work = [(file, case, one) for file, case in cases for one in agents if case.goal or one == Agent.POPULACE]
    if not work:
        raise UserError(f"{Agent.MINI} takes only coding cases, and these have no `goal`.")
    bundle = load([fleet or path], Path.cwd())
    secrets = Home.of(os.environ).secrets(os.environ, *bundle.folders)
    declared = check(bundle, secrets).entities
    for file, case in cases:
        if case.entity.lower() not in declared:
            hint = did_you_mean(case.entity, declared)
            raise ConfigError(f"{file}: {one_line(case.name)}: there is no Entity {case.entity!r}.{hint}")
    if junit and not os.access(junit.parent, os.W_OK):
        raise UserError(f"Can't write to the folder {junit.parent}.")
    used = {case.entity.lower() for _, case in cases}
    ready_models(
        [as_declaration(declared[id].resolved.merged, bundle.base_dir) for id in used], secrets, print
    )

    runs: list[Run] = []
    try:
        asyncio.run(_evaluate(bundle, secrets, work, repeat, Limits(max_calls, timeout), runs))
    finally:  # what ran before a Ctrl-C is reported too
        for run in (run for run in runs if run.misses):
            print(plain(f"\nMISS {run.file}: {run.name}\n{report.failure(run)}"))
        if own := [run for run in runs if run.agent == Agent.POPULACE]:
            print(f"\n{report.summary(own)}")
        if rows := report.comparison(runs):
            print()
            print_table(report.COLUMNS, rows)
        if junit:
            report.write_junit(runs, junit)
    raise typer.Exit(any(run.misses for run in own or runs))


async def _evaluate(
    bundle: "Bundle",
    secrets: "Secrets",
    cases: Sequence[tuple[str, "Case", Agent]],
    repeat: int,
    limits: "Limits",
    runs: list["Run"],
) -> None:
    from rich.text import Text

    from populace.evaluation.runner import throwaway_fleet

    screen = console()
    async with throwaway_fleet(bundle, secrets) as runner:
        for file, case, agent, attempt in ((*each, n) for each in cases for n in range(1, repeat + 1)):
            name = f"{case.name} ({attempt} of {repeat})" if repeat > 1 else case.name
            name += f" ({agent})" if agent != Agent.POPULACE else ""
            count = f"[{len(runs) + 1}/{len(cases) * repeat}]"
            with screen.status(Text(label := f"{count} {one_line(name)}")) as spinner:

                def show(status: str, label: str = label) -> None:
                    spinner.update(Text(f"{label}  {status}"))

                runs.append(run := await runner.run(file, case, agent.value, limits, show))
            run.name = name
            print(
                f"{count} {'MISS' if run.misses else 'pass'}  {one_line(name)}  {run.seconds:.0f} s",
                flush=True,
            )
