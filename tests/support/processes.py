import asyncio
import inspect
import uuid

import psutil


def nap():
    """A `sleep` command whose argument no other process on this machine has."""
    return f"sleep 200.{uuid.uuid4().int % 10**12}"


def napping(command):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == command.split()]


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := await found if inspect.isawaitable(found := condition()) else found):
            await asyncio.sleep(0.02)
    return value
