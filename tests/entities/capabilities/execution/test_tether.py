import os
import signal
import subprocess
import sys

import pytest

from entities.capabilities.execution.tether import tethered
from populace.testing import eventually
from tests.support.processes import nap, napping

# What macOS runs: the same script, where orphans can't be adopted.
WITHOUT_ADOPTION = """
import sys
from entities.capabilities.execution import tether
tether.adopt_orphans = lambda: False
tether.main(int(sys.argv[1]), sys.argv[2:])
"""
CALLER = """
import os, subprocess, sys
subprocess.run([*sys.argv[2:], str(os.getpid()), 'sh', '-c', sys.argv[1]])
"""


@pytest.fixture(params=["adopting", "portable"])
def script(request):
    return tethered([])[:-1] if request.param == "adopting" else [sys.executable, "-c", WITHOUT_ADOPTION]


def unruly(sleep):
    """Three sleepers: a daemon in its own session, an orphan with no environment, and one deaf to SIGTERM."""
    daemon = f"{sys.executable} -c 'import os, sys; os.setsid(); os.execvp(\"sleep\", sys.argv[1:])' {sleep}"
    return f"({daemon} &); (env -i {sleep} &); trap '' TERM; {sleep} & read line"


def test_streams_and_exit_status_pass_through():
    done = subprocess.run(
        tethered(["sh", "-c", "cat; echo no >&2; exit 3"]), input=b"\0hi", capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, b"\0hi", b"no\n")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGPIPE])
def test_death_by_signal_passes_through(number):
    assert subprocess.run(tethered(["sh", "-c", f"kill -{int(number)} $$"])).returncode == -number


def test_a_missing_program_is_named():
    done = subprocess.run(tethered(["no-such-program"]), capture_output=True)
    assert (done.returncode, done.stderr) == (127, b"no-such-program: No such file or directory\n")


@pytest.mark.parametrize("end", ["exit", "terminate", "kill the group"])
async def test_the_tree_ends_with_the_wrapper(script, end):
    sleep = nap()
    argv = [*script, str(os.getpid()), "sh", "-c", unruly(sleep)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True) as wrapper:
        await eventually(lambda: len(napping(sleep)) == 3)
        if end == "exit":
            wrapper.communicate(b"\n")
        elif end == "terminate":
            wrapper.terminate()
        else:
            os.killpg(wrapper.pid, signal.SIGKILL)
        await eventually(lambda: not napping(sleep))


async def test_the_tree_ends_with_the_caller(script):
    sleep = nap()
    argv = [sys.executable, "-c", CALLER, unruly(sleep), *script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as caller:
        await eventually(lambda: len(napping(sleep)) == 3)
        caller.kill()
        await eventually(lambda: not napping(sleep))
