"""What the peers' scripts share. They run in their own environments, so they import nothing of populace's.

A line of input maps conversations to their next questions. The line of output maps them to
`[reply, seconds, seconds to the first text]` for each.
"""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

INSTRUCTIONS = "Answer briefly."

Stream = Callable[[str, str], AsyncIterator[str]]
"""From a conversation's id and a question to the pieces of the reply."""


async def current_time() -> str:
    """Get the current date and time."""
    now = datetime.now(UTC)
    return f"It is {now:%H:%M} UTC on {now:%A}, {now.day} {now:%B %Y} ({now:%Y-%m-%dT%H:%M:%SZ})."


async def serve(stream: Stream) -> None:
    async def turn(id: str, question: str) -> tuple[str, float, float]:
        began, first, reply = time.perf_counter(), 0.0, ""
        async for text in stream(id, question):
            if text:
                first, reply = first or time.perf_counter(), reply + text
        return reply, time.perf_counter() - began, first - began

    async def converse(id: str, questions: list[str]) -> tuple[str, list[tuple[str, float, float]]]:
        return id, [await turn(id, question) for question in questions]

    answers, sys.stdout = sys.stdout, sys.stderr  # what a framework logs must not pass for an answer
    while line := await asyncio.to_thread(sys.stdin.readline):
        done = await asyncio.gather(*(converse(*asked) for asked in json.loads(line).items()))
        print(json.dumps(dict(done)), file=answers, flush=True)
