"""The five tools that every Entity has. `ToolRunner.listed` sends the model only those that have a use in its turn."""

from collections import Counter
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import Field

from entities.base.errors import ToolError
from entities.base.messages import AssistantMessage, Message, UserMessage
from entities.config.prompt import CoreLoop, Prompt
from entities.services.history import NOTES
from entities.store.database import Tx
from entities.tools import results, selection
from entities.tools.family import Family
from entities.tools.tool import Answer, Arguments, Commit, Context, Result, tool

MAX_SEARCH_RESULTS = 60


class Search(Arguments):
    query: str = Field("", description="Words to look for. Empty lists every tool.")
    limit: int = Field(25, ge=1)


@tool(Search, repeatable=True)
async def search_tools(ctx: Context, arguments: Search) -> dict[str, Any]:
    """Find your tools by name or purpose."""
    matches = selection.rank(ctx.tools, arguments.query) if arguments.query.strip(" *") else ctx.tools
    room = (ctx.entity.performance.max_tool_output_chars or float("inf")) - 400
    shown: list[dict[str, str]] = []
    for found in matches[: min(arguments.limit, MAX_SEARCH_RESULTS)]:
        row = {"name": found.name, "description": found.spec.description[:160]}
        if (room := room - len(str(row)) - 2) < 0:
            break
        shown.append(row)
    answer: dict[str, Any] = {
        "total_registered": len(ctx.tools),
        "matched": len(matches),
        "returned": len(shown),
        "truncated": len(shown) < len(matches),
    }
    if answer["truncated"]:
        answer["note"] = f"Cut short: {len(matches) - len(shown)} more match. Narrow the query to see them."
    return answer | {"tools": shown}


class Describe(Arguments):
    tool_name: str


@tool(Describe, repeatable=True)
async def describe_tool(ctx: Context, arguments: Describe) -> Commit:
    """Show the exact arguments of one of your tools, and add it to your list if it is not there."""
    wanted = arguments.tool_name.strip()
    by_name = {found.name.lower(): found for found in ctx.tools} | {found.name: found for found in ctx.tools}
    if found := by_name.get(wanted) or by_name.get(wanted.lower()):
        spec = found.spec

        def bring_in(tx: Tx) -> dict[str, Any]:
            selection.bring_in(tx, ctx, spec.name)
            return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}

        return Commit(bring_in)
    near = get_close_matches(wanted[:100].lower(), [found.name for found in ctx.tools])
    hint = f"Did you mean {' or '.join(near)}?" if near else "search_tools lists them."
    raise ToolError(f"You have no tool of that name. {hint}")


class Inspect(Arguments):
    action: Literal["list", "list_tools", "stats", "export", "read"] = "list"
    result: int = Field(0, ge=0, lt=2**62)
    start: int = Field(0, ge=0)
    end: int | None = Field(None, ge=1)
    role: Literal["user", "assistant", "tool"] | None = None
    summary_len: int = Field(120, ge=1)


@tool(Inspect, repeatable=True)
async def manage_messages(ctx: Context, arguments: Inspect) -> Answer:
    """Inspect this conversation's turns, or read on in a cut result."""
    if arguments.action == "read":
        return await ctx.site.store.read(results.read_on, ctx, arguments.result, arguments.start)
    numbered: list[tuple[int, Message]] = []
    turns = 0
    for message in ctx.messages:
        turns += isinstance(message, UserMessage)
        if arguments.start <= turns <= (arguments.end or turns) and arguments.role in (None, _role(message)):
            numbered.append((turns, message))
    calls = [(turn, call) for turn, message in numbered for call in getattr(message, "calls", ())]
    length = None if arguments.action == "export" else arguments.summary_len
    match arguments.action:
        case "stats":
            return {
                "turns": turns,
                "messages": Counter(_role(message) for _, message in numbered),
                "tool_calls": Counter(call.name for _, call in calls),
                "characters": sum(len(message.text) for _, message in numbered),
            }
        case "list_tools":
            rows = [
                {"turn": turn, "tool": call.name, "arguments": call.arguments[:length]}
                for turn, call in calls
            ]
            return {"calls": rows}
        case _:
            rows = [
                {"turn": turn, "role": _role(said), "text": NOTES.sub("", said.text)[:length]}
                for turn, said in numbered
            ]
            return {"turns": turns, "messages": rows}


def _role(message: Message) -> str:
    if isinstance(message, UserMessage):
        return "user"
    return "assistant" if isinstance(message, AssistantMessage) else "tool"


class Say(Arguments):
    message: str = Field(min_length=1, max_length=20_000)


@tool(Say, repeatable=True)
async def say(ctx: Context, arguments: Say) -> Result:
    """Send exact words in the middle of long work. Not for your answer."""
    return Result("Sent.", said=arguments.message)


class End(Arguments):
    mood: str = ""
    thought: str = Field("", description="Not sent.")


@tool(End, instant=True)
async def end_turn(ctx: Context, _: End) -> Result:
    """End your turn with nothing more to say."""
    return Result("The turn has ended.", ends_turn=True)


FAMILY = Family(
    "Finding tools, and steering a turn",
    [search_tools, describe_tool, manage_messages, say, end_turn],
    sections=[Prompt, CoreLoop],
)
