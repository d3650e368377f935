"""One loaded model. It has a process of its own, since llama.cpp aborts on errors and can't be interrupted."""

import asyncio
import json
import os
import secrets
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from entities.capabilities.embedded import server
from entities.interface import ModelError

LOAD_SECONDS = 600
MAX_THREADS = 8

_INHERITED = ("PATH", "HOME", "TMPDIR", "PYTHON", "LD_", "DYLD_", "GGML_", "CUDA_", "HIP_", "ROCR_", "VK_")
"""How the names start that Python and the GPU drivers read. The rest, with its keys, is withheld."""


class Engine:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.url = ""
        self.key = secrets.token_urlsafe()
        self.process = process
        self._ready = asyncio.Event()
        self._last_lines: deque[str] = deque(maxlen=5)
        self.ended = asyncio.ensure_future(self._watch())

    @classmethod
    async def load(cls, path: Path, environ: Mapping[str, str]) -> "Engine":
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            server.__file__,
            stdin=asyncio.subprocess.PIPE,  # closes however this process ends, and that ends the child
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={name: value for name, value in environ.items() if name.startswith(_INHERITED)},
            start_new_session=True,
        )
        engine = cls(process)
        assert process.stdin
        settings = {"path": str(path), "key": engine.key, "threads": _threads()}
        process.stdin.write(json.dumps(settings).encode() + b"\n")
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(engine._ready.wait(), LOAD_SECONDS)
            if not engine.url:
                raise ModelError(f"llama.cpp could not load {path}: {engine.last_words}")
        except BaseException:
            await engine.stop()
            raise
        return engine

    @property
    def last_words(self) -> str:
        code = self.process.returncode
        state = "it did not answer" if code is None else f"exit status {code}"
        return "; ".join([*self._last_lines, state])

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await asyncio.wait([self.ended])

    async def _watch(self) -> None:
        assert self.process.stdin and self.process.stdout
        while not self.process.stdout.at_eof():
            with suppress(ValueError):  # a line too long to buffer
                line = (await self.process.stdout.readline()).decode(errors="replace").strip()
                if line.startswith("ready ") and not self.url:
                    self.url = f"{line.removeprefix('ready ')}/v1"
                    self._ready.set()
                elif line:
                    self._last_lines.append(line[:300])
        self.process.stdin.close()
        await self.process.wait()
        self._ready.set()


def _threads() -> int:
    """llama.cpp's threads wait for each other, so one core is left to the fleet, unless that is half of them."""
    import psutil

    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores if cores <= 2 else min(cores - 1, MAX_THREADS)
