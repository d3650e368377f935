"""Which calls need approval."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from entities.tools.family import Slot
from entities.tools.tool import Context

_NOT_ONE_OF_US = "the person who asked is not an Operator or a member"


def is_trusted(ctx: Context, slot: Slot) -> bool:
    return any(_names(rule, slot) for rule in ctx.entity.approval.trusted)


def _names(rule: str, slot: Slot) -> bool:
    return rule == slot.family or slot.granted_by(rule) or fnmatchcase(slot.tool.name, rule)


def reason_to_ask(ctx: Context, slot: Slot, raw: Mapping[str, Any], arguments: Any) -> str | None:
    tool, approval = slot.tool, ctx.entity.approval
    if tool.on_host and not ctx.unasked:
        if not ctx.origin.may_use_tools:
            return f"it acts on the host, and {_NOT_ONE_OF_US}"
        if ctx.doubt:
            return f"it acts on the host, and {ctx.doubt}"
    # Trust overrides the default list, and not a rule that someone wrote.
    if approval.enabled and ("requires_approval" in approval.model_fields_set or not is_trusted(ctx, slot)):
        harmless = tool.harmless and tool.harmless(arguments)
        for rule in ctx.entity.approval.requires_approval:
            name, _, pattern = rule.partition(":")
            if not harmless and _names(rule, slot):
                return f"requires_approval lists {rule}"
            if pattern and name in (tool.name, slot.family):
                subjects = tool.subject(arguments) if tool.subject else _texts(raw.values())
                if any(fnmatchcase(text, pattern.strip()) for text in _texts([subjects])):
                    return f"requires_approval lists {rule}"
    return None


def _texts(values: Iterable[Any]) -> list[str]:
    """Each string, with runs of white space made one space so that spacing does not dodge a pattern."""
    found = []
    for value in values:
        if isinstance(value, str):
            found.append(" ".join(value.split()))
        elif isinstance(value, list | tuple):
            found += _texts(value)
    return found


def reason_to_read_workspace(ctx: Context) -> str | None:
    """For the gate of a tool that is `on_host` only for some arguments."""
    return (
        None if ctx.unasked or ctx.origin.may_use_tools else f"it reads the workspace, and {_NOT_ONE_OF_US}"
    )


def reason_to_lend(ctx: Context, *, for_everyone: bool) -> str | None:
    """For a gate: a call with the Operator's credential reaches whatever that does."""
    if for_everyone or ctx.unasked or ctx.origin.may_use_tools:
        return None
    return f"it uses the Operator's credential, and {_NOT_ONE_OF_US}"
