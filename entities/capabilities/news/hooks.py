from entities.base.times import spell
from entities.interface import Context


async def instructions(ctx: Context) -> dict[str, str]:
    """Each has a title of its own, so that a conversation is given it once."""
    sql, zone = (
        "SELECT number, text, at FROM news WHERE entity = ? ORDER BY number",
        ctx.entity.zone_of(ctx.origin),
    )
    rows = await ctx.site.store.read_little(lambda tx: tx.all(sql, ctx.entity.id))
    return {
        f"News {row['number']}": f"{row['text']} (You heard this on {spell(row['at'], zone)}.)"
        for row in rows
    }
