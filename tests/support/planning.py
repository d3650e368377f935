"""Scripts a model that plans a project and works its tasks."""

import re

from cluster.scripted import Step
from populace.testing import calls, eventually

WORKING = {
    "grants": ["projects", "current_time", "ambient"],
    "ambient": {"enabled": True, "autonomous_cooldown_seconds": 0, "idle_threshold_seconds": 0},
    "core_loop": {"executor_enabled": True},
}


def task_in_hand(body):
    asked = next(message for message in reversed(body["messages"]) if message["role"] == "user")
    found = re.findall(r"Your task is (T\d+)", asked["content"])
    return found[-1] if found else None


def diligent(body):
    """Reads the clock for each task, completes it, and otherwise has nothing to do."""
    last, task = body["messages"][-1], task_in_hand(body)
    if not task:
        return "[AMBIENT_DONE]"
    if last["role"] == "user":
        return calls("current_time")
    if body["messages"][-2]["tool_calls"][0]["function"]["name"] == "current_time":
        return calls("manage_tasks", action="complete", task_id=task, evidence="read the clock")
    return "finished"


def three_tasks():
    """T1 is the project. Dependencies and priorities give the order T3, T2, T4."""
    create = {"action": "create", "parent_id": "T1"}
    return [
        calls("create_project", title="Launch", summary="Get it out."),
        calls("manage_tasks", **create, title="Build", priority="low"),
        calls("manage_tasks", **create, title="Design", priority="high"),
        calls("manage_tasks", **create, title="Ship", priority="critical", depends_on="T2, T3"),
    ]


async def begin(fleet, *plan, autonomous=True, **fields):
    """One turn makes the plan and starts ambient mode."""
    fleet.will(*plan, Step(calls=[("start_ambient_mode", {"autonomous": autonomous}), ("end_turn", {})]))
    assert (await fleet.send("get going", **fields))["status"] == "done"


async def notices(fleet, start=""):
    return [event for event in await fleet.events("notice") if event["text"].startswith(start)]


async def receipt(fleet):
    return (await eventually(lambda: notices(fleet, "Receipt"), 120))[-1]


async def assigned(fleet):
    """The tasks that were handed to turns, in order."""
    texts = (event["text"] for event in await fleet.events("message"))
    return [found[1] for text in texts if (found := re.search(r"Your task is (T\d+)", text))]
