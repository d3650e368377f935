"""When a routine runs."""

from dataclasses import dataclass
from datetime import datetime, tzinfo


@dataclass(frozen=True, slots=True)
class Rule:
    """Cron, on the wall clock; or a fixed interval, for what cron can't say."""

    cron: str = ""
    every_days: int = 1
    """Keeps only the days that are a multiple of this from `start`."""
    every_seconds: int = 0
    start: float = 0

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        """A time that clocks skip runs when they resume, and one that they repeat runs the first time."""
        if self.every_seconds:
            return self.start + ((moment - self.start) // self.every_seconds + 1) * self.every_seconds
        from cronsim import CronSim

        first_day = datetime.fromtimestamp(self.start, zone).date()
        for run in CronSim(self.cron, datetime.fromtimestamp(moment, zone)):
            # From the second pass through a repeated hour, cronsim offers times in the first.
            if run.timestamp() > moment and (run.date() - first_day).days % self.every_days == 0:
                return run.timestamp()
        return None
