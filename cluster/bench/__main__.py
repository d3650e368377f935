"""populace beside Agno, openai-agents and LangGraph. docs/internals/performance.md has the method."""

import argparse
import asyncio
import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path

import psutil

from cluster.bench import environments, plot, report
from cluster.bench.measures import Sizes
from cluster.bench.run import MEASURES, ON_POSTGRES, OURS, PEERS, SHARED, Run, Visit, schedule
from entities.base.extras import missing_extra
from entities.base.limits import allow_many_sockets

SMALLEST = {"turns": 3, "long_turns": 4}


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m cluster.bench", description=__doc__)
    add = parser.add_argument
    add("--install", action="store_true", help="make the chosen peers' environments, and measure nothing")
    add("--subjects", nargs="+", choices=(OURS, SHARED, *ON_POSTGRES, *PEERS), help="default: all")
    add("--measures", nargs="+", choices=MEASURES, default=MEASURES, help="default: all")
    add("--database-url", help=f"adds the subjects {' and '.join(ON_POSTGRES)}, in a throwaway schema there")
    for size in fields(Sizes):
        add(_flag(size.name), type=int, default=size.default, help=f"{size.metadata['help']} (%(default)s)")
    add("--max-minutes", type=float, default=40, help="then stop, and report what there is (%(default)s)")
    add("--out", type=Path, default=environments.FOLDER, help="for bench.json and bench.svg (%(default)s)")
    given = parser.parse_args(argv)
    everyone = [OURS, SHARED, *(ON_POSTGRES if given.database_url else ()), *PEERS]
    given.subjects = list(dict.fromkeys(given.subjects or everyone))
    if set(ON_POSTGRES).isdisjoint(given.subjects) == bool(given.database_url):
        parser.error("the subjects on PostgreSQL and --database-url go together")
    if given.database_url and "://" not in given.database_url:
        parser.error("--database-url looks like postgresql://user@host/database")
    if given.database_url and (missing := missing_extra("postgres", "--database-url")):
        parser.error(missing)
    for size in fields(Sizes):
        if getattr(given, size.name) < (least := SMALLEST.get(size.name, 1)):
            parser.error(f"{_flag(size.name)} must be at least {least}")
    given.sizes = Sizes(**{size.name: getattr(given, size.name) for size in fields(Sizes)})
    given.visits = schedule(given.subjects, given.measures, given.rounds)
    if not given.visits:
        parser.error("these measures are only for other subjects")
    given.peers = [name for name in PEERS if any(visit.subject == name for visit in given.visits)]
    return given


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


async def bounded(run: Run, visits: Sequence[Visit], minutes: float) -> None:
    task = asyncio.ensure_future(asyncio.wait_for(run.make(visits), 60 * minutes))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    try:
        await task
    except TimeoutError:
        run.failures.append(f"the run was stopped by --max-minutes {minutes:g}")
    except asyncio.CancelledError:
        run.failures.append("the run was interrupted")


def main() -> None:
    given = parse()
    missing = [name for name in given.peers if not environments.is_installed(name)]
    if given.install:
        try:
            for name in missing:
                environments.install(name)
        except subprocess.SubprocessError:
            sys.exit(f"{name} could not be installed. `--subjects {OURS}` needs no peer.")
        return
    if missing:
        sys.exit(f"Not installed: {', '.join(missing)}. Run this once with --install, as `make bench` does.")
    allow_many_sockets()
    given.out.mkdir(parents=True, exist_ok=True)
    setting = {
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        **{name: version(name) for name in (OURS, "ray")},
        **{name: environments.version(name) for name in given.peers},
    }
    run = Run(given.sizes, given.database_url)
    asyncio.run(bounded(run, given.visits, given.max_minutes))

    failures = "\n".join(f"Failed: {failure}" for failure in run.failures)
    summary = report.summarise(run.samples, run.sizes)
    if not summary["figures"]:
        sys.exit(failures)
    print(", ".join(f"{name} {value}" for name, value in setting.items()), report.tables(summary), sep="\n\n")
    if given.peers:
        print("\nA peer is one process, and pays for no HTTP hop to its user.")
    if replace(run.sizes, rounds=Sizes().rounds) != Sizes():
        print("The targets are meant for the default sizes, which this run changed.")
    whole = {"setting": setting, "sizes": asdict(run.sizes), "failures": run.failures, **summary}
    files = {
        "bench.json": json.dumps(whole | {"samples": run.samples}, indent=1),
        "bench.svg": plot.svg(run.samples, run.sizes.turns),
    }
    for name, text in files.items():
        (given.out / name).unlink(missing_ok=True)  # an earlier run's plot must not pass for this one's
        if text:
            (given.out / name).write_text(text, encoding="utf-8")
            print(f"Wrote {given.out / name}")
    if failures:
        sys.exit(failures)


if __name__ == "__main__":
    main()
