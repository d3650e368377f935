"""Whose reminders and routines a person sees."""

from entities.interface import Origin


def may_manage(asker: Origin, maker: Origin) -> bool:
    """An Operator manages all, and others their own. What was set in private is never shown to a room."""
    if asker.room and asker.room != maker.room:
        return False
    return asker.role == "operator" or asker.person == maker.person
