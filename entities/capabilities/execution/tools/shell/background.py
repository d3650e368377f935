"""The processes that an actor left running."""

import asyncio
import secrets

from entities.capabilities.execution.interface import Command, Execution, Process
from entities.interface import ToolError

_KEPT_AFTER_END = 32


class Background:
    def __init__(self) -> None:
        self._processes: dict[str, Process] = {}
        self._starting = asyncio.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._running())

    async def start(self, execution: Execution, command: Command, most: int) -> str:
        async with self._starting:
            if len(running := self._running()) >= most:
                raise ToolError(f"No more than {most} may run at once. Kill one of: {', '.join(running)}.")
            for ended in [name for name in self._processes if name not in running][:-_KEPT_AFTER_END]:
                del self._processes[ended]
            name = f"bg_{secrets.token_hex(4)}"
            self._processes[name] = await execution.start(command)
            return name

    def find(self, name: str) -> Process:
        if name not in self._processes:
            raise ToolError(
                f"There is no process {name}. Processes end when you are restarted, and are forgotten when "
                f"you sleep. Running now: {', '.join(self._running()) or 'none'}."
            )
        return self._processes[name]

    async def close(self) -> None:
        await asyncio.gather(*(process.kill() for process in self._processes.values()))

    def _running(self) -> list[str]:
        return [name for name, process in self._processes.items() if process.running]
