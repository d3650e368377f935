"""The actions, and which of them are refused or wait for approval."""

from fnmatch import fnmatchcase
from typing import ClassVar

from pydantic import Field, field_validator

from entities.interface import Context, Refused, Switch

READING = {
    **dict.fromkeys(("calendar.events", "calendar.list", "reminders.list", "reminders.lists"), ""),
    **dict.fromkeys(("mail.inbox", "mail.unread", "safari.tabs", "safari.read", "safari.url"), ""),
    **dict.fromkeys(("system.clipboard.get", "system.frontmost", "system.apps", "system.wifi"), ""),
    **dict.fromkeys(("system.battery", "finder.selection", "shortcuts.list", "messages.recent"), ""),
    "music.now_playing": "",
    "contacts.search": "query",
    "finder.tags": "path",
}
"""Each action of `use_mac` that changes nothing, with the arguments that it needs."""

SETTING = {
    "system.volume": "level",
    "system.brightness": "level",
    "system.dark_mode": "enable",
    "system.screenshot": "path",
}
"""These change something only when they are given this argument."""

ACTING = {
    "calendar.create": "title start",
    "reminders.create": "title",
    "contacts.create": "name",
    "mail.send": "to subject body",
    "safari.open": "url",
    "finder.tag": "path tags",
    "finder.reveal": "path",
    "system.notify": "text",
    "system.clipboard.set": "text",
    "system.launch": "app_name",
    "system.quit": "app_name",
    "system.say": "text",
    "system.dnd": "enable",
    "shortcuts.run": "name",
    "messages.send": "to text",
    **dict.fromkeys(("music.play", "music.pause", "music.next", "music.previous", "music.stop"), ""),
    "keychain.get": "service",
    "keychain.set": "service account password",
    "keychain.delete": "service",
    "applescript": "script",
    "jxa": "script",
}

NEEDS = dict(sorted({**READING, **dict.fromkeys(SETTING, ""), **ACTING}.items()))

NOTES_READING = {"list": "", "view": "", "search": "query", "folders": ""}
NOTES_NEEDS = {
    **NOTES_READING,
    "export": "",
    "create": "title",
    "edit": "body",
    "append": "body",
    "delete": "",
    "move": "target_folder",
}


class MacSettings(Switch):
    path: ClassVar[str] = "macos"

    enable_calendar: bool = True
    enable_reminders: bool = True
    enable_mail: bool = True
    enable_notes: bool = True
    enable_shortcuts: bool = True
    enable_messages: bool = False
    enable_keychain: bool = False
    actions_requiring_approval: list[str] = Field(
        ["mail.send", "messages.send", "keychain.set"],
        description="Actions, or patterns such as `calendar.*`. Those of apple_notes start with `notes.`.",
    )

    @field_validator("actions_requiring_approval")
    @classmethod
    def _known(cls, patterns: list[str]) -> list[str]:
        """A misspelling would leave the action unguarded."""
        actions = [*NEEDS, *(f"notes.{action}" for action in NOTES_NEEDS)]
        for pattern in patterns:
            if not any(fnmatchcase(action, pattern) for action in actions):
                raise ValueError(f"{pattern!r} matches no action. They are like mail.send or notes.delete")
        return patterns


def judge(ctx: Context, action: str) -> str | None:
    """For `Tool.gate`."""
    settings = ctx.entity.section(MacSettings)
    group = "shortcuts" if action == "system.dnd" else action.partition(".")[0]
    if not getattr(settings, f"enable_{group}", True):
        raise Refused(f"{action} is blocked until an Operator sets macos.enable_{group}: true.")
    if action in ("applescript", "jxa"):
        return "a raw script can do anything on the Mac"
    if any(fnmatchcase(action, pattern) for pattern in settings.actions_requiring_approval):
        return f"macos.actions_requiring_approval lists {action}"
    return None
