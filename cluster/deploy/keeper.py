"""A driver that creates the supervisor, and sees to spare workers for as long as that exists.

Actors belong to the Ray job of whoever created the supervisor, and Ray ends a finished job's spare workers
as soon as they start. A worker that has run a task of the supervisor's is given to no other detached actor, so the
tasks that bring spares about come from here. The fleet does not depend on the keeper: without one, it only
wakes more slowly.
"""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress

from actors.launch import Launch
from cluster import fleet
from cluster.deploy.joining import JOB_CONFIG, joined
from entities.services.site import SUPERVISOR

CHECK_SECONDS = 2.0
_READY = b"the supervisor exists\n"


def start(launch: Launch) -> bool:
    """Return once the keeper has made the supervisor, or False if it could not. This blocks."""
    keeper = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name != JOB_CONFIG},
        cwd="/",
        start_new_session=True,  # Ray ends a job's process group
    )
    assert keeper.stdin and keeper.stdout
    with suppress(BrokenPipeError), keeper.stdin:
        pickle.dump(launch, keeper.stdin)
    with keeper.stdout:
        return _READY in keeper.stdout


def _keep(launch: Launch) -> None:
    with joined():
        import ray

        from actors.launcher import named_actors, prestart
        from actors.nodes import pinned_to, read_nodes

        handle = fleet.create_supervisor(launch)
        os.write(sys.stdout.fileno(), b"\n" + _READY)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        known: set[str] = set()
        with suppress(ValueError):
            while ray.get_actor(SUPERVISOR, launch.namespace) == handle:
                before, known = known, set(named_actors(launch.namespace))
                # Not at once: starting a worker would slow the Entity that is waking.
                time.sleep(CHECK_SECONDS)
                for node in read_nodes() if known - before else ():
                    if node.has_cpus and not node.draining:
                        prestart.options(scheduling_strategy=pinned_to(node)).remote()
                        prestart.options(scheduling_strategy=pinned_to(node)).remote()


if __name__ == "__main__":
    _keep(pickle.load(sys.stdin.buffer))
