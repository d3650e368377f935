"""The tools that come with a message. They pass the gates here, and the caller runs them."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from entities.base.messages import ToolSpec
from entities.tools.family import CALLER, Slot
from entities.tools.tool import Tool

CHECK_SECONDS = 0.05
"""Arguments are checked in the event loop."""


def caller_slots(described: Iterable[Mapping[str, Any]]) -> dict[str, Slot]:
    return {each["name"]: Slot(_tool(ToolSpec(**each)), CALLER, None) for each in described}


def _tool(spec: ToolSpec) -> Tool[dict[str, Any]]:
    from entities.base.json_schemas import problems

    def parse(arguments: dict[str, Any]) -> dict[str, Any]:
        if found := problems(spec.parameters, arguments, CHECK_SECONDS):
            raise ValueError(found)
        return arguments

    async def run(*_: object) -> NoReturn:
        raise AssertionError("its caller runs it")

    return Tool(spec, parse, run, repeatable=True, untrusted=True)
