"""A server on the real SDK that has resources and prompts, and asks questions. Run as a script, it speaks stdio."""

import asyncio

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field


class Table(BaseModel):
    guests: int = Field(ge=1, le=8, title="Guests", description="How many are coming")
    outside: bool = Field(False, title="Outside")


def restaurant():
    server = MCPServer("restaurant", log_level="ERROR")
    server.busy, server.free = asyncio.Event(), asyncio.Event()

    @server.tool()
    async def book(ctx: Context, times: int = 1) -> str:
        answers = [await ctx.elicit(f"Which table, number {n + 1}?", Table) for n in range(times)]
        return "; ".join(
            f"booked {each.data}" if each.action == "accept" else each.action for each in answers
        )

    @server.tool()
    async def pay(ctx: Context) -> str:
        return (await ctx.elicit_url("Pay the deposit.", "https://pay.test/1", "deposit")).action

    @server.tool()
    async def wait() -> str:
        server.busy.set()
        await server.free.wait()
        return "waited"

    @server.resource("menu://today", description="What is served")
    def menu() -> str:
        return "Soup"

    @server.resource("menu://dish/{name}", mime_type="text/csv")
    def dish(name: str) -> bytes:
        return f"{name},9€".encode()

    @server.prompt()
    def review(stars: str) -> str:
        """Write a review."""
        return f"Write a review with {stars} stars."

    return server


if __name__ == "__main__":
    restaurant().run()
