# mypy: ignore-errors
"""Agno: an `Agent` for each session, cached in memory, over one model client and one database.

`AsyncSqliteDb` is slower here than `SqliteDb`, with one conversation and with many.
"""

import asyncio
import sys
from functools import cache

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent, RunErrorEvent
from driver import INSTRUCTIONS, current_time, serve

url, store = sys.argv[1:]
model, db = OpenAIChat(id="scripted", base_url=url), SqliteDb(db_file=store)


@cache
def agent(id):
    return Agent(
        model=model,
        db=db,
        session_id=id,
        instructions=INSTRUCTIONS,
        tools=[current_time],
        add_history_to_context=True,
        num_history_runs=1_000_000,  # the default is 3
        cache_session=True,
        telemetry=False,
    )


async def stream(id, question):
    async for event in agent(id).arun(question, stream=True):
        if isinstance(event, RunContentEvent | RunErrorEvent):
            yield event.content


asyncio.run(serve(stream))
