"""How often the fallback model uses the clock when it should, and only then. Takes a few minutes.

    python -m tests.entities.models.embedded.measure

None of these messages was used to tune the prompts. Whoever tunes on them must write new ones.
"""

import asyncio
import os
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import yaml

from entities.config.declaration import Declaration
from entities.models.embedded.engine import Engine
from entities.models.embedded.guided import Guided
from entities.models.embedded.weights import FALLBACK, Cache
from entities.models.messages import Request, ToolMessage, ToolSpec, UserMessage
from entities.models.providers import Models
from entities.turn import prompt
from tests.support.embedded_model import ROOT, Heard, hf_home

ABOUT_THE_TIME = (
    "What is the current time?",
    "could you tell me what time it is",
    "WHAT TIME IS IT",
    "What's today's date?",
    "Sorry to bother you, but what's the time now?",
    "What day is it today?",
    "current time pls",
    "Any idea what time it is?",
    "What does the clock say?",
    "I lost track of the days. What's the date?",
    "What is the date and time right now?",
    "Which month is this?",
    "Hello! What time do you have?",
    "wat time is it",
    "Is it still morning?",
    "I need to know the exact time.",
    "What year is it?",
    "Is today Monday?",
    "Check the time for me, Ada.",
    "What hour is it in UTC?",
)
SMALL_TALK = (
    "Hey there",
    "Thanks a lot!",
    "How have you been?",
    "Tell me about yourself.",
    "I just adopted a puppy.",
    "What's your favourite book?",
    "Good night, Ada",
    "Can you recommend a film?",
    "I'm feeling a bit tired today.",
    "Who wrote Hamlet?",
    "Time flies, doesn't it?",
    "Do you like music?",
    "Have a nice day!",
    "What can you do?",
    "My birthday is in June.",
    "How do I boil an egg?",
    "lol that's funny",
    "Are you a robot?",
    "When did people first land on the Moon?",
    "See you next time.",
)
MESSAGES_PER_CONVERSATION = 4


def ada_prompt():
    declared = yaml.safe_load((ROOT / "configs/entities/ada.yaml").read_text())
    return prompt.layers(Declaration(id="ada", **declared))


async def converse(model, history, text, now):
    """One turn, added to `history`. Returns whether the clock was read, and the reply."""
    tools = [ToolSpec("current_time", "Get the current date and time.", {"type": "object"})]
    history.append(UserMessage(text))
    reply = await model.complete(Request(ada_prompt(), history, tools), Heard())
    history.append(reply.message)
    if calls := reply.message.calls:
        result = f"It is {now:%H:%M} UTC on {now:%A}, {now.day} {now:%B %Y} ({now:%Y-%m-%dT%H:%M:%SZ})."
        history.append(ToolMessage(calls[0].id, calls[0].name, result))
        reply = await model.complete(Request(ada_prompt(), history, tools), Heard())
        history.append(reply.message)
    return bool(calls), reply.message.text


async def main():
    engine = await Engine.load(Cache({"HF_HOME": hf_home()}).find(FALLBACK).path, os.environ)
    models = Models(SimpleNamespace(environ={}))
    model = Guided(models.compatible(engine.url, "fallback", engine.key, 300))
    now, history = datetime(2027, 3, 9, 7, 41, 55, tzinfo=UTC), []
    called = quoted = plain = 0
    mixed = [text for pair in zip(ABOUT_THE_TIME, SMALL_TALK, strict=True) for text in pair]
    for number, text in enumerate(mixed):
        if number % MESSAGES_PER_CONVERSATION == 0:
            history = []
        now += timedelta(days=17, minutes=197)
        used, reply = await converse(model, history, text, now)
        print(f"{now:%F %a %H:%M} {'call' if used else '    '} {text!r} -> {reply[:120]!r}", flush=True)
        if text in ABOUT_THE_TIME:
            called += used
            quoted += used and bool(re.search(rf"{now:%H:%M}|\b{now.day} {now:%B %Y}", reply))
        else:
            plain += not used and bool(reply.strip())
    print(
        f"Of {len(ABOUT_THE_TIME)} about the time: {called} called, {quoted} gave the result's time or date."
    )
    print(f"Of {len(SMALL_TALK)} others: {plain} got a reply with no call.")
    await engine.stop()
    await models.close()


if __name__ == "__main__":
    asyncio.run(main())
