# mypy: ignore-errors
"""openai-agents: one `Agent` and one client, and a `SQLiteSession` for each conversation."""

import asyncio
import sys
from functools import cache

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from driver import INSTRUCTIONS, current_time, serve
from openai import AsyncOpenAI

url, store = sys.argv[1:]
set_tracing_disabled(True)
agent = Agent(
    name="bench",
    instructions=INSTRUCTIONS,
    model=OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url)),
    tools=[function_tool(current_time)],
)


@cache
def session(id):
    return SQLiteSession(id, store)


async def stream(id, question):
    async for event in Runner.run_streamed(agent, question, session=session(id)).stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            yield event.data.delta


asyncio.run(serve(stream))
