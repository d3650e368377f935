"""Moments and lengths of time, for people and models to read."""

from datetime import datetime, tzinfo


def spell(moment: float, zone: tzinfo) -> str:
    local = datetime.fromtimestamp(moment, zone)
    return f"{local:%A} {local.day} {local:%B %Y at %H:%M}, {zone}"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
