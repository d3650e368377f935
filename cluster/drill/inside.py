"""What the drill runs inside its fleet's actors, through `__ray_call__`. No process id ever leaves its node."""

import os
import signal
import threading

import psutil
import ray

DIE_AFTER_SECONDS = 0.05


def measure(actor: object) -> tuple[int, str]:
    """The memory that is the actor's alone, and its node."""
    return psutil.Process().memory_full_info().uss, ray.util.get_node_ip_address()


def die(actor: object) -> None:
    """From a thread and a little later, so that it falls anywhere in the actor's work, a commit included."""
    threading.Timer(DIE_AFTER_SECONDS, os.kill, (os.getpid(), signal.SIGKILL)).start()
