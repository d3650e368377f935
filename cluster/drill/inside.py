"""What the drill runs inside its fleet's actors, through `__ray_call__`. No process id ever leaves its node."""

import os
import signal
import threading
from typing import Any, NamedTuple

import psutil
import ray

DIE_AFTER_SECONDS = 0.05


class Measured(NamedTuple):
    memory: int
    """What is the actor's alone."""
    node: str
    residents: list[str]


def measure(actor: Any) -> Measured:
    residents = list(getattr(actor._inner, "residents", ()))
    return Measured(psutil.Process().memory_full_info().uss, ray.util.get_node_ip_address(), residents)


def end_resident(actor: Any, name: str) -> bool:
    """Its task ends wherever it is, and its neighbours go on."""
    resident = actor._inner.residents.get(name)
    return bool(resident and resident.task.cancel())


def die(actor: object, how: int = signal.SIGKILL) -> None:
    """From a thread and a little later, so that it falls anywhere in the actor's work, a commit included."""
    threading.Timer(DIE_AFTER_SECONDS, os.kill, (os.getpid(), how)).start()
