"""What PyAutoGUI lacks on X11: typing any text in any layout, and asking the window manager."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from Xlib import XK, X, Xatom, Xutil
from Xlib.display import Display
from Xlib.ext.xtest import fake_input
from Xlib.protocol.event import ClientMessage

from entities.capabilities.desktop.host.programs import Failure

_UNICODE_KEYSYMS = 0x01000000
_CATCH_UP_SECONDS = 0.3
"""A program looks a key up when it reads the event, so a borrowed key must not change before then."""
_FROM_PAGER = 2
"""Window managers obey such a request, where they may ignore an application's."""


@contextmanager
def typist() -> Iterator[Callable[[str], None]]:
    with closing(Display()) as display:
        keyboard = _Keyboard(display)
        locked = display.screen().root.query_pointer().mask & X.LockMask
        caps_lock = [display.keysym_to_keycode(XK.XK_Caps_Lock)] if locked else []
        keyboard.strike(*caps_lock)
        try:
            yield keyboard.press
        finally:
            keyboard.strike(*caps_lock)


class _Keyboard:
    """A character that the layout lacks borrows an unused key. The key keeps it, and may be borrowed again."""

    def __init__(self, display: Any) -> None:
        self._display = display
        first, last = display.display.info.min_keycode, display.display.info.max_keycode
        rows = dict(enumerate(display.get_keyboard_mapping(first, last - first + 1), first))
        self._spare = [
            code for code, row in rows.items() if not any(row) or row[0] == row[1] >= _UNICODE_KEYSYMS
        ]
        shift = display.keysym_to_keycode(XK.XK_Shift_L)
        self._chords = {
            row[level]: (*[shift] * level, code)
            for level in (1, 0)
            for code, row in reversed(rows.items())
            if code not in self._spare
        }
        self._borrowed: dict[int, int] = {}

    def press(self, character: str) -> None:
        keysym = ord(character) if ord(character) < 0x100 else _UNICODE_KEYSYMS + ord(character)
        self.strike(*self._chords.get(keysym) or [self._borrow(_UNICODE_KEYSYMS + ord(character))])

    def strike(self, *codes: int) -> None:
        for code in codes:
            fake_input(self._display, X.KeyPress, code)
        for code in reversed(codes):
            fake_input(self._display, X.KeyRelease, code)
        self._display.sync()

    def _borrow(self, keysym: int) -> int:
        if not self._spare:
            raise Failure("The keyboard layout lacks a character of this text, and has no key to spare.")
        if keysym not in self._borrowed:
            if len(self._borrowed) == len(self._spare):
                time.sleep(_CATCH_UP_SECONDS)
                self._borrowed.clear()
            self._borrowed[keysym] = self._spare[len(self._borrowed)]
            self._display.change_keyboard_mapping(self._borrowed[keysym], [(keysym, keysym)])
        return self._borrowed[keysym]


def activate(name: str) -> None:
    """Bring forward the window whose class is `name`, or else the first whose title holds it."""
    with closing(Display()) as display:
        managed = _managed(display)
        shown = managed or [
            window
            for window in display.screen().root.query_tree().children
            if window.get_attributes().map_state == X.IsViewable
        ]
        titles, wanted = [_title(display, window) for window in shown], name.casefold()
        found = [window for window in shown if wanted in map(str.casefold, window.get_wm_class() or ())]
        found += [window for window, title in zip(shown, titles, strict=True) if wanted in title.casefold()]
        if not found:
            raise Failure(f"No window matches {name!r}. The titles are {list(filter(None, titles))}.")
        if managed:
            _ask(display, found[0], "_NET_ACTIVE_WINDOW", _FROM_PAGER)
        else:
            found[0].configure(stack_mode=X.Above)
            found[0].set_input_focus(X.RevertToPointerRoot, X.CurrentTime)
            display.sync()


def minimize_all() -> None:
    with closing(Display()) as display:
        for window in _require_managed(display):
            _ask(display, window, "WM_CHANGE_STATE", Xutil.IconicState)


def show_desktop() -> None:
    with closing(Display()) as display:
        _require_managed(display)
        _ask(display, display.screen().root, "_NET_SHOWING_DESKTOP", 1)


def _managed(display: Any) -> list[Any] | None:
    """None if no window manager runs."""
    listed = display.screen().root.get_full_property(display.intern_atom("_NET_CLIENT_LIST"), Xatom.WINDOW)
    return [display.create_resource_object("window", id) for id in listed.value] if listed else None


def _require_managed(display: Any) -> list[Any]:
    if (windows := _managed(display)) is None:
        raise Failure("This takes a window manager, and the display has none.")
    return windows


def _title(display: Any, window: Any) -> str:
    for name in ("_NET_WM_NAME", "WM_NAME"):
        if found := window.get_full_property(display.intern_atom(name), X.AnyPropertyType):
            return (
                found.value if isinstance(found.value, str) else bytes(found.value).decode(errors="replace")
            )
    return ""


def _ask(display: Any, window: Any, message: str, value: int) -> None:
    event = ClientMessage(
        window=window, client_type=display.intern_atom(message), data=(32, [value, 0, 0, 0, 0])
    )
    display.screen().root.send_event(event, event_mask=X.SubstructureRedirectMask | X.SubstructureNotifyMask)
    display.sync()
