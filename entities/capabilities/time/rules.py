"""When a routine runs."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from zoneinfo import ZoneInfo

_HORIZON_SECONDS = 50 * 366 * 86_400
"""An expression for February may never fall in a month that `every_months` keeps."""


@dataclass(frozen=True, slots=True)
class Rule:
    """Cron, on the wall clock; or a fixed interval, for what cron can't say."""

    cron: str = ""
    """One expression, or several with `;` between them."""
    every_days: int = 1
    """Keeps only the days that are a multiple of this from `start`."""
    every_seconds: int = 0
    start: float = 0
    every_weeks: int = 1
    every_months: int = 1
    zone: str = ""
    """If the schedule names one."""

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        """A time that clocks skip runs when they resume, and one that they repeat runs the first time."""
        if self.every_seconds:
            return self.start + ((moment - self.start) // self.every_seconds + 1) * self.every_seconds
        zone = ZoneInfo(self.zone) if self.zone else zone
        runs = (self._next_of(cron, moment, zone) for cron in self.cron.split(";"))
        return min(filter(None, runs), default=None)

    def _next_of(self, cron: str, moment: float, zone: tzinfo) -> float | None:
        from cronsim import CronSim

        first_day = datetime.fromtimestamp(self.start, zone).date()
        for run in CronSim(cron, datetime.fromtimestamp(moment, zone)):
            # From the second pass through a repeated hour, cronsim offers times in the first.
            if run.timestamp() > moment and self._keeps(run.date(), first_day):
                return run.timestamp()
            if run.timestamp() > moment + _HORIZON_SECONDS:
                break
        return None

    def _keeps(self, day: date, first: date) -> bool:
        days, months = (day - first).days, 12 * (day.year - first.year) + day.month - first.month
        weeks = (days + first.weekday()) // 7
        return not (days % self.every_days or weeks % self.every_weeks or months % self.every_months)
