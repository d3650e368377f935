"""These benchmarks still run to their end. That of routines is left out, since it waits for a full minute."""

import subprocess
import sys

import pytest

FLEET = "fleet --declared 2 --scale 60 --churn 0 --awake 0 --sleepers 0 --idle-seconds 0.1"


@pytest.mark.parametrize(
    ("command", "last"),
    [
        ("memory --size 1000", "ratio"),
        pytest.param("broadcast --entities 20", "woke", marks=pytest.mark.ray),
        pytest.param(FLEET, "the Fleet page", marks=pytest.mark.ray),
    ],
)
def test_it_runs_at_a_small_size(command, last):
    name, *options = command.split()
    ran = subprocess.run(
        [sys.executable, "-m", f"cluster.bench.{name}", *options], capture_output=True, text=True
    )
    assert ran.returncode == 0 and last in ran.stdout, ran.stdout + ran.stderr
