import uuid

import psutil


def nap():
    """A `sleep` command whose argument no other process on this machine has."""
    return f"sleep 200.{uuid.uuid4().int % 10**12}"


def napping(command):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == command.split()]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
