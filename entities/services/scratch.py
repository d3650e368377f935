"""Where an archive lies, and is unpacked, while it moves."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from entities.base.home import Home

ABANDONED_AFTER_SECONDS = 86_400


@contextmanager
def scratch(home: Home) -> Iterator[Path]:
    """A folder that every node sees, on the same file system as the Entities' folders."""
    shared = home.root / "moving"
    shared.mkdir(mode=0o700, exist_ok=True)
    for other in shared.iterdir():  # left by a crash
        if (made := other.name.partition("-")[0]).isdecimal() and int(
            made
        ) < time.time() - ABANDONED_AFTER_SECONDS:
            shutil.rmtree(other, ignore_errors=True)
    folder = shared / f"{time.time():.0f}-{uuid.uuid4().hex}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
