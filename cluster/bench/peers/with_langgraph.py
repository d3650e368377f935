# mypy: ignore-errors
"""LangGraph: one graph from `create_agent`, and a checkpointed thread for each conversation."""

import asyncio
import sys

from driver import INSTRUCTIONS, current_time, serve
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


async def main(url, store):
    async with AsyncSqliteSaver.from_conn_string(store) as saver:
        model = ChatOpenAI(model="scripted", base_url=url)
        graph = create_agent(model, [current_time], system_prompt=INSTRUCTIONS, checkpointer=saver)

        async def stream(id, question):
            asked, thread = {"messages": [("user", question)]}, {"configurable": {"thread_id": id}}
            async for message, source in graph.astream(asked, thread, stream_mode="messages"):
                if source["langgraph_node"] == "model":
                    yield message.content

        await serve(stream)


asyncio.run(main(*sys.argv[1:]))
