"""Faults on three Ray nodes in network namespaces, with PostgreSQL. It needs root on Linux; CI does not run it.

With no part named, it runs `--mixed`. It exits with 1 if any part fails.
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from tests.faults import goal, parts
from tests.faults.rig import Rig

ON_A_RIG = {
    part.__name__: part
    for part in (
        *(parts.job, parts.kills, parts.postgres, parts.disk, parts.node, parts.freeze, parts.partition),
        *(parts.mixed, parts.head, parts.blackout, parts.crowd, parts.thousand),
    )
}
BY_THEMSELVES = {part.__name__: part for part in (parts.sqlite, goal.goal)}
PART_SECONDS = 2400


async def attempt(name, part):
    print(f"\n== {name}", flush=True)
    try:
        await asyncio.wait_for(part, PART_SECONDS)
    except Exception:
        traceback.print_exc()
        return False
    return True


async def run(names, folder, options):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    passed = {}
    if shared := [name for name in ON_A_RIG if name in names]:
        async with Rig(folder / "rig", options) as rig:
            for name in shared:
                passed[name] = await attempt(name, ON_A_RIG[name](rig))
    for name in BY_THEMSELVES:
        if name in names:
            (folder / name).mkdir()
            passed[name] = await attempt(name, BY_THEMSELVES[name](folder / name, options))
    print("\n" + "\n".join(f"{name}: {'passed' if ok else 'FAILED'}" for name, ok in passed.items()))
    return all(passed.values())


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    for name, part in (ON_A_RIG | BY_THEMSELVES).items():
        parser.add_argument(f"--{name}", action="append_const", const=name, dest="parts", help=part.__doc__)
    parser.add_argument("--all", action="store_const", const=[*ON_A_RIG, *BY_THEMSELVES], dest="parts")
    parser.add_argument(
        "--slower", type=float, default=1, help="Divide the traffic's rate, on a busy machine."
    )
    parser.add_argument("--faults", type=int, default=1000, help="For --thousand; at least 25.")
    parser.add_argument("--out", type=Path, help="Keep the reports and the nodes' logs in this folder.")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        # No packet leaves these namespaces, and their links and mounts end with the run.
        again = [sys.executable, "-m", "tests.faults", "--inside", *sys.argv[1:]]
        os.execvp(
            "unshare",
            ["unshare", "--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *again],
        )
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="faults-", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o755)  # PostgreSQL runs as another user
        passed = asyncio.run(run(options.parts or ["mixed"], Path(folder), options))
    sys.exit(not passed)


main()
