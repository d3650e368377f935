import os
import shutil

import pytest


def missing(what):
    """Skip on a user's machine, fail in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI must have it")
    pytest.skip(f"needs {what}")


def need(program, path=None):
    return shutil.which(program, path=path) or missing(program)
