"""The runs that one actor has under way."""

import asyncio
from contextlib import suppress

from entities.capabilities.spatial.blender.run import Plan, Run
from entities.interface import Context, Image


class ActiveRuns:
    def __init__(self) -> None:
        self._runs: dict[str, tuple[Run, asyncio.Task[None]]] = {}

    @property
    def busy(self) -> bool:
        return any(not task.done() for _, task in self._runs.values())

    async def run(self, ctx: Context, plan: Plan, wait: float | None = None) -> None:
        """Return at its end, or after `wait` seconds while it goes on. Cancelling stops it."""
        run, claimed = Run(ctx, plan), asyncio.Event()

        async def work() -> None:
            base = await run.claim()
            self._runs[plan.project] = run, task
            claimed.set()
            await run.work(base)

        # One task both claims and releases, so no cancellation can come between the two.
        task = asyncio.create_task(work())
        task.add_done_callback(lambda _: claimed.set())
        try:
            await claimed.wait()
            await asyncio.wait([task], timeout=wait)
        except asyncio.CancelledError:
            run.stop()
            raise
        if task.done():
            task.result()

    def take_images(self, project: str, run_id: str | None) -> tuple[Image, ...]:
        """What that run rendered, once it has ended. They are handed out once."""
        with suppress(KeyError):
            run, task = self._runs[project]
            if run.id == run_id and task.done():
                del self._runs[project]
                return tuple(run.images)
        return ()

    async def close(self) -> None:
        runs = list(self._runs.values())
        for run, _ in runs:
            run.stop()
        await asyncio.gather(*(task for _, task in runs), return_exceptions=True)
