"""Notifications on the execution host's desktop."""

from typing import ClassVar, Literal

from pydantic import Field

from entities.capabilities.desktop.client import SECONDS, Line, Name, ask
from entities.capabilities.execution.client import desktop_lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import (
    Arguments,
    Context,
    Declaration,
    Family,
    Result,
    Secrets,
    Switch,
    ToolError,
    tool,
)

Method = Literal["auto", "native", "tui", "bell", "speak", "sound", "all"]

_ON_HOST = {"auto": ["native"], "tui": [], "all": ["native", "bell", "sound", "speak"]}
_SPOKEN_CHARS_PER_SECOND = 8


class NotifySettings(Switch):
    path: ClassVar[str] = "capabilities.notify"

    method: Method = Field("auto", description="For a call that names none.")


class Notice(Arguments):
    message: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")
    title: Line | None = Field(None, description="Default: your name.")
    subtitle: Line | None = None
    method: Method | None = Field(None, description="tui is this conversation. auto is native, or else tui.")
    sound: Name | None = Field(None, description="A system sound, such as Glass or message.")
    url: str | None = Field(None, max_length=2000, pattern=r"^https?://[^\s\x00]+$")
    voice: Name | None = None
    severity: Literal["info", "success", "warning", "error"] = "info"


@tool(Notice, on_host=True)
async def notify(ctx: Context, notice: Notice) -> Result:
    """Get the attention of the person at the desktop, with a notification, a bell, a sound or speech."""
    method = notice.method or ctx.entity.section(NotifySettings).method
    request = {"title": ctx.entity.name, **notice.model_dump(exclude_none=True)}
    outcomes: dict[str, str | None] = {}
    if methods := _ON_HOST.get(method, [method]):
        seconds = SECONDS + ("speak" in methods) * len(notice.message) / _SPOKEN_CHARS_PER_SECOND
        try:
            outcomes = await ask(ctx, "alerts", {**request, "methods": methods}, seconds)
        except ToolError as error:
            outcomes = dict.fromkeys(methods, str(error))
    failed = {name: reason for name, reason in outcomes.items() if reason}
    delivered, said = [name for name in outcomes if name not in failed], None
    if method in ("tui", "all") or (method == "auto" and failed):
        said = "\n".join(filter(None, [notice.title, notice.subtitle, notice.message, notice.url]))
        delivered.append("tui")
    return Result(
        {"delivered": delivered, **({"failed": failed} if failed else {})}, is_error=not delivered, said=said
    )


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    return None if entity.section(NotifySettings).method == "tui" else desktop_lacks(entity, secrets)


FAMILY = Family(
    "Notifications, a bell and speech on the desktop",
    [notify],
    switch=NotifySettings,
    sections=[ExecutionSettings],
    lacks=_lacks,
)
