"""The apps and settings of the execution host, where that is a Mac."""

import os
from collections.abc import Sequence
from dataclasses import replace

from entities.capabilities.desktop.client import may_be_mac
from entities.capabilities.desktop.tools.macos.apps import Errand, use_mac
from entities.capabilities.desktop.tools.macos.notes import NoteErrand, apple_notes, lacks_markdown
from entities.capabilities.desktop.tools.macos.policy import MacSettings
from entities.capabilities.execution.client import desktop_lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Context, Declaration, Family, Offer, Secrets


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    """No grant suffices for a tool that can't work. Whether an executor is a Mac shows at the first call."""
    if not may_be_mac(ctx.entity, ctx.site.environ):
        return Offer(grants={use_mac.name: (), apple_notes.name: ()})
    return Offer(grants={} if ctx.entity.section(MacSettings).enable_notes else {apple_notes.name: ()})


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    if not may_be_mac(entity, os.environ):
        return (
            "This machine is not a Mac, so these tools are hidden. On a Mac, start "
            "`populace executor --unconfined`, and set tools.execution.base_url."
        )
    return desktop_lacks(entity, secrets) or (
        lacks_markdown() if entity.section(MacSettings).enable_notes else None
    )


FAMILY = Family(
    "A Mac's apps, settings and notes",
    [replace(use_mac, harmless=Errand.only_reads), replace(apple_notes, harmless=NoteErrand.only_reads)],
    switch=MacSettings,
    sections=[ExecutionSettings],
    offer=_offer,
    in_order=True,
    extra="macos",
    lacks=_lacks,
    keywords=(
        "mac", "apple", "calendar", "remind", "contact", "mail", "safari", "finder", "shortcut", "imessage",
        "music", "keychain", "clipboard", "volume", "brightness", "battery", "wifi", "dark mode", "note",
    ),
)  # fmt: skip
