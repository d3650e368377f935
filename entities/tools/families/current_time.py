"""A model has no clock."""

from datetime import UTC, datetime

from entities.tools.context import Context
from entities.tools.family import Family
from entities.tools.tool import Arguments, tool


@tool(Arguments, repeatable=True)
async def current_time(ctx: Context, _: Arguments) -> str:
    """Get the current date and time."""
    now = datetime.fromtimestamp(ctx.site.clock(), UTC)
    return f"It is {now:%H:%M} UTC on {now:%A}, {now.day} {now:%B %Y} ({now:%Y-%m-%dT%H:%M:%SZ})."


FAMILY = Family("The current date and time", [current_time])
