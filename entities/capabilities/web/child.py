"""Runs a parser in a child process, bounded in time, memory and output.

A document decides how long it takes to parse and how much memory that needs, and a thread could not be
stopped. The Entity's process is also spared the parser's imports. The child gets none of its environment.
"""

import asyncio
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

MAX_SECONDS = 30
MAX_MEMORY_BYTES = 2**30
MAX_ANSWER_BYTES = 8 * 2**20


class Unreadable(Exception):
    """The child passed a bound, or died. The message is the end of a sentence: "took more than …"."""


class Declined(Exception):
    """Raised in the child and again in its parent, with whole sentences for the model."""


async def run(
    script: str,
    request: Any,
    data: bytes = b"",
    max_seconds: float = MAX_SECONDS,
    *,
    online: bool = False,
    trust_file: str | None = None,
) -> Any:
    """Run a file whose `__main__` calls `serve`. The request and the answer are JSON values."""
    start = asyncio.create_subprocess_exec(
        *await asyncio.to_thread(_sandbox, online, script, *filter(None, [trust_file])),
        *(sys.executable, "-P", script),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    starting = asyncio.ensure_future(start)
    try:
        child = await asyncio.shield(starting)  # cancelled half way, asyncio would end bubblewrap alone
        sent = json.dumps(request).encode() + b"\n" + data
        output, _ = await asyncio.wait_for(child.communicate(sent), max_seconds)
    except TimeoutError:
        raise Unreadable(f"took more than {max_seconds:g} seconds") from None
    finally:
        if (child := await starting).returncode is None:
            _kill(child.pid)
            assert child.stdin
            child.stdin.close()  # so that one which was forked just then does not wait for its request
            await child.communicate()
    if child.returncode:
        raise Unreadable(f"failed with exit status {child.returncode}")
    kind, value = json.loads(output)
    if kind != "answer":
        raise (Declined if kind == "declined" else Unreadable)(value)
    return value


def _kill(pid: int) -> None:
    """With its descendants, since a sandbox that is still starting would outlive bubblewrap."""
    import psutil

    with suppress(psutil.Error):
        (child := psutil.Process(pid)).suspend()
        for process in (*child.children(recursive=True), child):
            with suppress(psutil.Error):
                process.kill()


@cache
def _sandbox(online: bool, *files: str) -> list[str]:
    """Where bubblewrap works, the child sees Python, its packages and these files, and nothing else."""
    from entities.base.home import Home
    from entities.capabilities.execution.bubblewrap import Reach, find_bubblewrap

    if isinstance(found := find_bubblewrap(os.environ), str):
        return []
    packages = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    own = [Path(sys.executable).parent, Path(sys.prefix, "pyvenv.cfg"), Path(__file__).parents[2], *files]
    mounts = [path for path in (*packages, *map(str, own)) if os.path.exists(path)]
    return [
        found.program,
        *found.options(None, Reach(online, mounts, memory_mb=64), {}, [Home.of(os.environ).root]),
    ]


def serve(answer: Callable[[Any, bytes], Any]) -> None:
    """The child's side."""
    import resource
    import signal

    signal.alarm(2 * MAX_SECONDS)  # ends this process even if its parent was killed
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    parent, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        output = _encode("answer", answer(json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read()))
        if len(output) > MAX_ANSWER_BYTES:
            output = _encode("bound", f"gave more than {MAX_ANSWER_BYTES // 2**20} MiB of text")
    except Declined as error:
        output = _encode("declined", str(error)[:2000])
    except MemoryError:
        output = _OUT_OF_MEMORY
    except RecursionError:
        output = _encode("bound", "failed, since it is nested too deeply")
    except Exception as error:
        output = _encode("failed", f"failed with {type(error).__name__}")
    parent.write(output)
    parent.flush()
    os._exit(0)  # freeing a large tree takes long, and gains nothing


def _encode(kind: str, value: Any) -> bytes:
    return json.dumps([kind, value], ensure_ascii=False).encode(errors="replace")


_OUT_OF_MEMORY = _encode("bound", f"needed more than {MAX_MEMORY_BYTES // 2**20} MiB of memory")
