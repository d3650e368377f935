"""Plain Python functions as a message's tools."""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from entities.base.errors import explain


@dataclass(frozen=True, slots=True)
class Caller:
    entity: str
    person: str
    role: str
    conversation: str
    call_id: str
    """The same whenever this call is run again, so that its effect can be had once."""


_CALLER: ContextVar[Caller] = ContextVar("caller")


def caller() -> Caller:
    """Inside a tool: who asks. It comes from the fleet, and never from the model."""
    try:
        return _CALLER.get()
    except LookupError:
        raise RuntimeError("caller() works only while an Entity is calling a tool.") from None


def plain(function: Any) -> Any:
    """What a `partial` binds is not for the model to see or to set."""
    if not isinstance(function, partial):
        if not getattr(function, "__name__", "<").isidentifier():
            raise TypeError(
                "A tool needs a name and a docstring: give a function, a method or a partial of one."
            )
        return function
    signature, hints = inspect.signature(function), get_type_hints(function.func, include_extras=True)
    left = [each for name, each in signature.parameters.items() if name not in function.keywords]

    def tool(*given: Any, **named: Any) -> Any:
        return function(*given, **named)

    tool.__name__, tool.__doc__ = function.func.__name__, function.func.__doc__
    tool.__annotations__ = {each.name: hints.get(each.name, Any) for each in left}
    vars(tool)["__signature__"] = inspect.Signature(left)
    return tool


def describe(function: Any) -> dict[str, Any]:
    """Its docstring and type hints, in OpenAI's shape."""
    from pydantic import TypeAdapter

    schema = TypeAdapter(function).json_schema()
    if schema.get("type") != "object":
        raise TypeError(f"{function.__name__} must take each argument by name.")
    about = {"name": function.__name__, "description": inspect.getdoc(function), "parameters": schema}
    return {"type": "function", "function": about}


async def run(function: Any, call: Mapping[str, Any], *, can_await: bool) -> dict[str, Any]:
    """Its result, as the bridge takes it. What it raises is told to the model."""
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import to_jsonable_python

    before = _CALLER.set(Caller(**call["caller"]))
    try:
        value = TypeAdapter(function).validate_python(call["arguments"])
        if inspect.iscoroutine(value):
            import asyncio

            value = await value if can_await else asyncio.run(value)
        return {
            "id": call["id"],
            "content": "Done." if value is None else to_jsonable_python(value, fallback=str),
        }
    except Exception as error:
        cause = explain(error) if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}"
        return {"id": call["id"], "content": cause, "is_error": True}
    finally:
        _CALLER.reset(before)
