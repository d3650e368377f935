import faulthandler
import math
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.cli.client import Client, PopulaceError
from populace import sign_in

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CHECK_RAY_SECONDS = 5.0
TELL_AGAIN_SECONDS = 600.0
STOP_SECONDS = 40.0
"""Then it prints where it is stuck and exits, which takes Ray with it. Like any crash, that loses nothing."""


class _Stop(BaseException):
    """Unlike KeyboardInterrupt, a chat lets it through."""


_stopping = threading.Event()


def _stop(*_: object) -> None:
    _begin_to_stop()
    raise _Stop


def _begin_to_stop(*_: object) -> None:
    _stopping.set()
    _on_stop_signals(signal.SIG_IGN)
    faulthandler.dump_traceback_later(STOP_SECONDS, exit=True)  # needs no GIL, which Ray may be holding


def _on_stop_signals(handler: "signal._HANDLER") -> None:
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files and folders.")
    ] = None,
    port: Annotated[int, typer.Option(help="The bridge's port; 0 takes any free one.")] = 7700,
    host: Annotated[str, typer.Option(help="The address that the bridge listens on.")] = "127.0.0.1",
    dashboard: Annotated[bool, typer.Option(help="Serve Ray's dashboard.")] = True,
    chat: Annotated[
        bool, typer.Option("--chat", help="Talk with the first Entity; leaving stops the fleet.")
    ] = False,
) -> None:
    """Start a fleet on a private Ray, and stay in the foreground.

    With no PATH it hosts what the home holds, or the example Entities if that is nothing.
    """
    from cluster.up import running_fleet

    report = partial(print, flush=True)
    # A library may drop or wrap an exception from a signal handler. So a signal ends the process until Ray
    # starts, and is then only noted until the fleet is up.
    before_ray = partial(_on_stop_signals, _begin_to_stop)
    running = running_fleet(
        paths or [], host, port, dashboard=dashboard, report=report, before_ray=before_ray
    )
    with suppress(_Stop), running as fleet:
        _on_stop_signals(_stop)
        if _stopping.is_set():
            _stop()
        report(f"Bridge: {fleet.url}")
        report(sign_in.announcement(fleet.url))
        if fleet.dashboard_url:
            report(f"Ray dashboard: {fleet.dashboard_url}")
        if chat and fleet.entities:
            from populace.chat import Chat

            report("Leaving this chat stops the fleet.")
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with Client(fleet.url) as client:
                Chat(client, fleet.entities[0], "main").run()
            _begin_to_stop()
        else:
            hint = f" Try `populace chat {fleet.entities[0]}` in another terminal." if fleet.entities else ""
            report(f"The fleet is up.{hint} Ctrl-C stops it.")
            with Client(fleet.url) as client:
                _stay(client)
    report("The fleet has stopped. Its work goes on at the next start.")


def _stay(client: Client) -> None:
    import ray

    told_at = -math.inf
    while any(node["Alive"] for node in ray.nodes()):
        if _stopping.is_set():
            return  # `_Stop` was raised where exceptions are dropped, as in a finalizer
        time.sleep(CHECK_RAY_SECONDS)
        if time.monotonic() - told_at > TELL_AGAIN_SECONDS:
            with suppress(PopulaceError):  # the bridge is being restarted
                if notice := client.request("GET", "/api/queue")["notice"]:
                    print(notice, flush=True)
                    told_at = time.monotonic()
    raise UserError("Ray has died. Nothing is lost: start the fleet again.")
