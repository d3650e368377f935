"""A model has no clock."""

from datetime import UTC, datetime

from entities.interface import Arguments, Context, Family, Switch, tool


class CurrentTime(Switch):
    path = "tools.current_time"


@tool(Arguments, instant=True)
async def current_time(ctx: Context, _: Arguments) -> str:
    """Get the current date and time."""
    now, zone = datetime.fromtimestamp(ctx.site.clock(), UTC), ctx.entity.zone_of(ctx.origin)
    sentence = f"It is {now:%H:%M} UTC on {_day(now)} ({now:%Y-%m-%dT%H:%M:%SZ})."
    if zone is UTC:
        return sentence
    local = now.astimezone(zone)
    stamp = local.isoformat(timespec="seconds")
    return f"{sentence} The local time, in {zone}, is {local:%H:%M} on {_day(local)} ({stamp})."


def _day(moment: datetime) -> str:
    return f"{moment:%A}, {moment.day} {moment:%B %Y}"


FAMILY = Family("The current date and time", [current_time], switch=CurrentTime)
