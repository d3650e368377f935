"""Ties a program, and everything it starts, to the life of the process that started it.

    caller -> wrapper -> keeper -> program

The wrapper is what the caller sees, and may kill. The keeper has a session of its own, so a signal to the
wrapper's group misses it. Each watches its parent and its child, and ends the tree when either goes.

This file runs as a script before every command, so it imports next to nothing.
"""

import os
import select
import signal
import sys
import time

GRACE_SECONDS = 1.0
"""Between SIGTERM, on which git removes its locks, and SIGKILL."""

_POLL_SECONDS = 0.2
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36
_MARK = "TETHERED_TO"


def tethered(argv: list[str]) -> list[str]:
    """A command line that behaves as `argv` does, and leaves no process behind.

    Start it from this process, with no shell between. The tree ends when this process dies, when the
    wrapper is signalled, and when `argv` exits. A program that can't be started exits with 127.
    """
    import psutil

    # The script ignores its environment, which is the program's, so it is told where psutil is.
    packages = os.path.dirname(psutil.__path__[0])
    return [sys.executable, "-IS", os.path.abspath(__file__), packages, str(os.getpid()), *argv]


def adopt_orphans() -> bool:
    """Make daemons stay among this process's descendants. Only Linux can."""
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


class _Watcher:
    def __init__(self, parent: int, child: int, keeper: int, adopts: bool) -> None:
        self._parent, self._child, self._keeper, self._adopts = parent, child, keeper, adopts
        self._status: int | None = None
        self._stopped = False
        self._wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for number in (*_STOPS, signal.SIGCHLD):
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    def watch(self) -> int:
        """Return the child's exit code once the whole tree is gone."""
        while self._reap() and self._status is None and not self._stopped and os.getppid() == self._parent:
            self._doze(_POLL_SECONDS)
        if self._status is None and self._child == self._keeper:
            os.kill(self._keeper, signal.SIGTERM)
            deadline = time.monotonic() + 5 * GRACE_SECONDS
            while self._reap() and self._status is None and time.monotonic() < deadline:
                self._doze(_POLL_SECONDS)
        self._end_tree()
        return -signal.SIGKILL if self._status is None else self._status

    def _end_tree(self) -> None:
        # A sandbox's first process leaves a moment after bwrap, and waiting is quicker than importing psutil.
        moment = time.monotonic() + 0.02
        while self._status is not None and self._reap() and time.monotonic() < moment:
            self._doze(0.005)
        self._signal(signal.SIGTERM)
        started = time.monotonic()
        # The outer bound is for processes that aren't ours to kill, or that hang in the kernel.
        while self._survivors() and (waited := time.monotonic() - started) < 10 * GRACE_SECONDS:
            if waited > GRACE_SECONDS:
                self._signal(signal.SIGKILL)
            self._doze(0.05)
        self._reap()

    def _signal(self, number: int) -> None:
        for pid in self._survivors():
            try:
                os.kill(pid, number)
            except (ProcessLookupError, PermissionError):
                continue

    def _survivors(self) -> set[int]:
        if not self._reap() and self._adopts:
            return set()
        import psutil

        found = {process.pid for process in psutil.Process().children(recursive=True)}
        if not self._adopts:
            # An orphan has lost its place in the tree, but keeps its session or its environment.
            for process in psutil.process_iter():
                try:
                    if process.status() != psutil.STATUS_ZOMBIE and (
                        os.getsid(process.pid) == self._keeper
                        or str(self._keeper) in process.environ().get(_MARK, "").split()
                    ):
                        found.add(process.pid)
                except (psutil.Error, OSError):
                    continue
        return found - {os.getpid()}

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _doze(self, seconds: float) -> None:
        if select.select([self._wake], [], [], seconds)[0]:
            os.read(self._wake, 4096)

    def _note(self, number: int, frame: object) -> None:
        self._stopped |= number in _STOPS


def _become(argv: list[str]) -> None:
    os.setpgid(0, 0)  # `kill 0` in a script must not reach the keeper
    for number in (*_STOPS, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127)


def _exit_as(code: int) -> None:
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(abs(code))


def main(parent: int, argv: list[str]) -> None:
    if os.getppid() != parent:
        sys.exit(f"{argv[0]} was not started: the process that asked for it is gone")
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # until there is a watcher to hear them
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, exit codes would be lost
    wrapper, adopts = os.getpid(), adopt_orphans()
    child = keeper = os.fork()
    if keeper == 0:
        os.setsid()
        parent, keeper, adopts = wrapper, os.getpid(), adopt_orphans()
        if not adopts:
            os.environ[_MARK] = f"{os.environ.get(_MARK, '')} {keeper}".strip()
        if (child := os.fork()) == 0:
            _become(argv)
    # Holding the program's pipes open would hide from the caller that the program has closed them.
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    _exit_as(_Watcher(parent, child, keeper, adopts).watch())


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    main(int(sys.argv[2]), sys.argv[3:])
