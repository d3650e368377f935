"""Which calls need an Operator's approval."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from entities.tools.family import Slot
from entities.tools.tool import Context


def reason_to_ask(ctx: Context, slot: Slot, raw: Mapping[str, Any], arguments: Any) -> str | None:
    tool = slot.tool
    if tool.on_host and ctx.origin.role != "operator":
        return "it acts on the host, and the person who asked is not an Operator"
    if tool.on_host and ctx.doubt:
        return f"it acts on the host, and {ctx.doubt}"
    if ctx.entity.approval.enabled:
        harmless = tool.harmless and tool.harmless(arguments)
        for rule in ctx.entity.approval.requires_approval:
            name, _, pattern = rule.partition(":")
            if not harmless and (
                rule == slot.family or slot.granted_by(rule) or fnmatchcase(tool.name, rule)
            ):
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


def reason_to_lend(ctx: Context, *, for_everyone: bool) -> str | None:
    """For a gate: a call with the Operator's credential reaches whatever that does."""
    if for_everyone or ctx.origin.role == "operator":
        return None
    return "it uses the Operator's credential, and the person who asked is not an Operator"
