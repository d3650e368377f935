"""What PyAutoGUI lacks on macOS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import Quartz


def may_send_events() -> bool:
    return bool(Quartz.CGPreflightPostEventAccess())


@contextmanager
def typist() -> Iterator[Callable[[str], None]]:
    def press(character: str) -> None:
        for down in (True, False):
            event = Quartz.CGEventCreateKeyboardEvent(None, 0, down)
            Quartz.CGEventKeyboardSetUnicodeString(event, len(character.encode("utf-16-le")) // 2, character)
            Quartz.CGEventPost(Quartz.kCGHIDEventTap, event)

    yield press
