"""A tool that is many commands, each with a payload of its own."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from entities.capabilities.spatial.world.values import WorldModel
from entities.interface import Answer, Context, Tool, ToolSpec


@dataclass(frozen=True, slots=True)
class Command:
    """It is described by the docstring of `run`."""

    payload: type[WorldModel]
    run: Callable[[Context, Any], Awaitable[Answer]]
    harmless: Callable[[Any], bool] = lambda _: False
    gate: Callable[[Context, Any], str | None] = lambda *_: None


def reader(payload: type[WorldModel], run: Callable[[Context, Any], Awaitable[Answer]]) -> Command:
    return Command(payload, run, lambda _: True)


class Nothing(WorldModel):
    pass


def commands_tool(
    name: str, description: str, commands: Mapping[str, Command]
) -> Tool[tuple[Command, WorldModel]]:
    """The payloads' schemas stay out of each request. `capabilities` gives them to a model that wants them."""

    def parse(raw: dict[str, Any]) -> tuple[Command, WorldModel]:
        if not isinstance(raw.get("command"), str) or raw["command"] not in commands:
            raise ValueError(f"command is one of {', '.join(commands)}")
        if stray := raw.keys() - {"command", "payload"}:
            raise ValueError(f"{min(stray)[:80]} belongs inside payload")
        command, payload = commands[raw["command"]], raw.get("payload") or {}
        if isinstance(payload, str):  # as some models write an object that has no schema
            payload = json.loads(payload)
        return command, command.payload.model_validate(payload)

    properties = {
        "command": {"type": "string", "enum": list(commands)},
        "payload": {"type": "object", "additionalProperties": True, "description": "See `capabilities`."},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": ["command"],
        "additionalProperties": False,
    }
    return Tool(
        ToolSpec(name, description, schema),
        parse,
        lambda ctx, call: call[0].run(ctx, call[1]),
        repeatable=True,
        gate=lambda ctx, call: call[0].gate(ctx, call[1]),
        harmless=lambda call: call[0].harmless(call[1]),
    )
