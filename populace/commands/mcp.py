import asyncio
from typing import Any

from entities.cli.client import Client, entity_path
from entities.cli.terminal import EntityId


def command(entity: EntityId) -> None:
    """Serve an Entity's tools to an MCP client over stdio. The fleet must be running."""
    from surfaces.mcp_server import EntityServer

    with Client() as client:
        client.entity(entity)

        async def ask(method: str, path: str, body: Any) -> Any:
            return await asyncio.to_thread(client.request, method, f"{entity_path(entity)}/{path}", json=body)

        asyncio.run(EntityServer(ask).serve())
