"""What can be told of the desktop without acting on it."""

import sys

from entities.capabilities.desktop.client import is_remote
from entities.capabilities.execution.client import desktop_lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Declaration, Finding, Services

_NOTIFY = Finding("unchecked", "Only a call shows whether the desktop takes it. If not, it goes to the chat.")


async def check(site: Services, entity: Declaration, grants: list[str] | None) -> dict[str, Finding]:
    if lack := desktop_lacks(entity, site.secrets):
        return {"notify": Finding("partly", f"Notifications reach only the chat. {lack}")}
    if is_remote(entity):
        return {
            "computer": Finding(
                "unchecked", "Only a call shows whether the executor's machine has a display."
            ),
            "macos": Finding("unchecked", "Only a call shows whether the executor's machine is a Mac."),
            "notify": _NOTIFY,
        }
    if sys.platform != "darwin" and not {**site.environ, **entity.section(ExecutionSettings).env}.get(
        "DISPLAY"
    ):
        computer = Finding("lacking", "This machine has no DISPLAY. Start the fleet in an X11 session.")
    else:
        computer = Finding("unchecked", "Only a call shows whether the desktop lets it in.")
    return {"computer": computer, "notify": _NOTIFY}
