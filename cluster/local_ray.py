"""The private Ray that `populace up` starts. It listens on loopback only and contacts nothing."""

import fcntl
import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from entities.base.errors import Conflict, UserError
from entities.base.home import Home

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node's address 127.0.0.1
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # a runtime_env would bypass the spare workers
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # at Ray's default of 15, any busy program starves the Entities
    "REPORTER_UPDATE_INTERVAL_MS": "15000",  # how often Ray's agent measures every process
    "RAY_preload_python_modules": "cluster.preload",
    # For glibc: share one heap among threads, and give back any block larger than asyncio's read buffer.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "270000",
}
OBJECT_STORE_BYTES = 256 * 2**20


@contextmanager
def sole_owner(home: Home) -> Iterator[None]:
    """Refuse a second `up` on this home. The kernel frees the lock however its holder dies."""
    with open(home.root / "up.lock", "a+", encoding="utf-8") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Conflict(
                f"A fleet is already running from {home.root} (process {lock.read().strip()}). Change it with "
                "`populace apply`, or set POPULACE_HOME to start another."
            ) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


@contextmanager
def local_ray(home: Home, namespace: str, *, dashboard: bool) -> Iterator[str | None]:
    """Run Ray for the length of the block, and give its dashboard's address. Ray must not be imported yet."""
    started: list[psutil.Process] = []
    try:
        url = _start(home, namespace, dashboard=dashboard)
        started = psutil.Process().children(recursive=True)  # these are orphans if their raylet ends first
        yield url
    finally:  # also after a start that a signal cut short
        started += psutil.Process().children(recursive=True)
        if shutdown := getattr(sys.modules.get("ray"), "shutdown", None):
            shutdown()
        for process in started:  # the dashboard's children outlast `shutdown`
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _start(home: Home, namespace: str, *, dashboard: bool) -> str | None:
    user_home = str(Path.home())
    os.environ.update(ENVIRONMENT)
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        # Ray's own place for it, so that `ray list actors` works from the user's shell.
        ray_folder = Home(Path(user_home, ".ray"))
        ray_folder.create()
        ray_folder.keep("auth_token", secrets.token_hex)
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(ray_folder.root / "auth_token")

    # Unless HOME holds this file, Ray's dashboard process asks cloud metadata addresses which cloud it is on.
    private = Home(home.root / "ray")
    private.create()
    private.write("ray_bootstrap_config.yaml", "{}")

    import site

    import ray

    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())  # keeps `pip install --user` importable
    os.environ["HOME"] = str(private.root)
    if callable(signal.getsignal(signal.SIGTERM)):  # Ray would replace the caller's handler
        vars(ray._private.utils)["set_sigterm_handler"] = lambda _: None
    try:
        context = ray.init(
            address="local",
            namespace=namespace,
            include_dashboard=dashboard,
            dashboard_host="127.0.0.1",
            object_store_memory=OBJECT_STORE_BYTES,
            num_cpus=2,  # no actor reserves one; this only sets how many workers Ray starts beforehand
            num_gpus=0,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _system_config={"num_workers_soft_limit": 4},
        )
        # It reads every log ten times a second, only to pass lines on to a driver that wants none.
        ray._private.worker._global_node.kill_log_monitor(check_alive=False)  # type: ignore[attr-defined]
    except Exception as error:  # Ray has no narrower class for it
        raise UserError(
            f"Ray did not start; a very busy machine is the usual cause, so try again. Its logs are in "
            f"{os.environ.get('RAY_TMPDIR', '/tmp')}/ray/session_latest/logs. It said: {error}"
        ) from None
    finally:
        os.environ["HOME"] = user_home
    return f"http://{context.dashboard_url}" if context.dashboard_url else None
