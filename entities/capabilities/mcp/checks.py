"""How the servers did when they were last tried. None is started for this."""

from entities.capabilities.mcp import listings
from entities.capabilities.mcp.registration import all_shared, own, shared
from entities.catalog.granting import server_of
from entities.interface import Declaration, Finding, Services, Tx


async def check(site: Services, entity: Declaration, grants: list[str] | None) -> dict[str, Finding]:
    def read(tx: Tx) -> dict[str, listings.Status]:
        names = sorted({*filter(None, map(server_of, grants or ()))})
        granted = [found for name in names if (found := own(entity, name) or shared(tx, name))]
        return {each.name: listings.status(tx, each) for each in granted or all_shared(tx)}

    statuses = await site.store.read(read)
    if failing := [name for name, status in statuses.items() if status.error]:
        text = f"The last try failed for {', '.join(failing)}. {statuses[failing[0]].error}"
        return {"mcp": Finding("lacking" if len(failing) == len(statuses) else "partly", text)}
    if untried := [name for name, status in statuses.items() if not status.digest]:
        return {"mcp": Finding("unchecked", f"Not tried yet: {', '.join(untried)}.")}
    return {} if statuses else {"mcp": Finding("unchecked", "No shared server is registered.")}
