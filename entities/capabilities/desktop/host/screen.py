"""The screen, the mouse and the keyboard, through PyAutoGUI and MSS."""

import os
import platform
import sys
import time
from base64 import b64encode
from io import BytesIO
from string import ascii_lowercase
from typing import Any

from entities.base.extras import missing_extra
from entities.capabilities.desktop.host.programs import Failure, Request, automate, is_mac, run

MAX_IMAGE_PIXELS = 1280
"""On the longer side. Providers shrink larger images unannounced, and the model's clicks would then miss."""

_MAX_PNG_BYTES = 3_500_000
_CLICKS: dict[str, dict[str, Any]] = {
    "double_click": {"clicks": 2},
    "right_click": {"button": "right"},
    "middle_click": {"button": "middle"},
}
_SUPER = "command" if sys.platform == "darwin" else "win"
_KEY_ALIASES = {
    **dict.fromkeys(("cmd", "command", "super", "meta", "win"), _SUPER),
    "control": "ctrl",
    "option": "alt",
    "page_up": "pageup",
    "page_down": "pagedown",
}


def perform(request: Request) -> dict[str, Any]:
    gui = _connect()
    import mss

    try:
        with mss.MSS() as capture:
            return _Screen(gui, capture).perform(request)
    except mss.ScreenShotError as error:
        raise Failure(f"The screen can't be read: {error}") from None
    except gui.FailSafeException:
        raise Failure(
            "Stopped: the pointer is in a corner of the screen, which is how a person stops you. "
            "Only they can move it out."
        ) from None


def _connect() -> Any:
    if lack := missing_extra("computer", "The execution host"):
        raise Failure(lack)
    if sys.platform != "darwin":
        if not os.environ.get("DISPLAY"):
            raise Failure(
                "The execution host has no DISPLAY. Start it in an X11 session, or set one in its env."
            )
        if os.environ.get("XDG_SESSION_TYPE") == "wayland":
            raise Failure("The execution host runs Wayland, which lets no program do this. Log in with X11.")
        if not os.path.exists(os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority")):
            os.environ["XAUTHORITY"] = os.devnull  # Xlib wants the file even where the server doesn't
    for unused in ("mouseinfo", "pyscreeze"):  # one exits where Tk is missing, and the other is slow to load
        sys.modules[unused] = None  # type: ignore[assignment]
    try:
        import pyautogui
    except Exception as error:  # it connects as it is imported, and each system has its own errors
        raise Failure(f"The desktop can't be reached: {error}") from None
    return pyautogui


class _Screen:
    def __init__(self, gui: Any, capture: Any) -> None:
        self._gui, self._capture = gui, capture
        self._monitors: list[dict[str, int]] = [
            {side: monitor[side] for side in ("left", "top", "width", "height")}
            for monitor in capture.monitors
        ]
        """First the box around them all, then each screen."""

    def perform(self, request: Request) -> dict[str, Any]:
        match request["action"]:
            case "screenshot":
                return self._photograph(request)
            case "screen_size":
                return self._monitor(request)
            case "get_system_info":
                return {"system": platform.platform(), "screens": self._monitors[1:]}
            case "mouse_position":
                pass
            case _:
                _require_accessibility()
                self._gui.failSafeCheck()
                self._act(request)
        x, y = self._gui.position()
        return {"x": x, "y": y}

    def _act(self, request: Request) -> None:
        gui, action = self._gui, request["action"]
        at = self._point(request["x"], request["y"]) if "x" in request else ()
        button, pause = request["button"], request["interval"]
        match action:
            case "click" | "double_click" | "right_click" | "middle_click":
                how = {"clicks": request.get("clicks", 1), "button": button} | _CLICKS.get(action, {})
                gui.click(*at, interval=pause, **how)
            case "move_mouse":
                gui.moveTo(*at, duration=request["duration"])
            case "drag":
                to = self._point(request["to_x"], request["to_y"])
                gui.mouseDown(*at, button=button)
                try:
                    gui.dragTo(*to, duration=request["duration"], button=button, mouseDownUp=False)
                finally:
                    gui.platformModule._mouseUp(*gui.position(), button)  # even after the fail-safe
            case "scroll":
                gui.moveTo(*at)
                direction = request["direction"]
                turn = gui.scroll if direction in ("up", "down") else gui.hscroll
                forward = ("up", "left" if sys.platform == "darwin" else "right")
                turn(request.get("clicks", 3) * (1 if direction in forward else -1))
            case "type":
                self._type(request["text"].replace("\r\n", "\n"), pause)
            case "key_press" if len(key := request["key"]) == 1 and key not in ascii_lowercase:
                self._type(key * request.get("clicks", 1), pause)
            case "key_press":
                gui.press(self._key(request["key"]), presses=request.get("clicks", 1), interval=pause)
            case "hotkey":
                gui.hotkey(*map(self._key, request["keys"]), interval=pause)
            case _:
                _arrange_windows(gui, request)

    def _type(self, text: str, pause: float) -> None:
        """PyAutoGUI's own typing takes every layout for American, and drops what isn't ASCII."""
        if sys.platform == "darwin":
            from entities.capabilities.desktop.host.quartz import typist
        else:
            from entities.capabilities.desktop.host.x11 import typist
        with typist() as press:
            for character in text:
                self._gui.failSafeCheck()
                if character in "\n\t":
                    self._gui.press(character, _pause=False)
                else:
                    press(character)
                time.sleep(pause)

    def _key(self, name: str) -> str:
        key = _KEY_ALIASES.get(name.lower(), name.lower())
        if not self._gui.isValidKey(key):
            raise Failure(
                f"There is no key {name!r}. Names are like a, enter, tab, esc, left, f5, ctrl or cmd."
            )
        return key

    def _point(self, x: int, y: int) -> tuple[int, int]:
        if not any(_holds(monitor, x, y) for monitor in self._monitors[1:]):
            raise Failure(f"({x}, {y}) is on no screen. The screens are {self._monitors[1:]}.")
        if (x, y) in self._gui.FAILSAFE_POINTS:
            raise Failure("A pointer in the very corner stops all actions. Aim one pixel further in.")
        return x, y

    def _monitor(self, request: Request) -> dict[str, int]:
        if (number := request["screen_number"]) >= len(self._monitors):
            raise Failure(f"There is no screen {number}. The last is {len(self._monitors) - 1}.")
        return self._monitors[int(number)]

    def _photograph(self, request: Request) -> dict[str, Any]:
        from PIL import Image

        box = self._monitor(request)
        if "region" in request:
            left, top, width, height = request["region"]
            everything = self._monitors[0]
            inside = _holds(everything, left, top) and _holds(everything, left + width - 1, top + height - 1)
            if not inside or min(width, height) < 1:
                raise Failure(f"The region is [left, top, width, height], and must lie within {everything}.")
            box = {"left": left, "top": top, "width": width, "height": height}
        shot = self._capture.grab(box)
        # Sized from the box, since a Retina screen has more pixels than the mouse has positions.
        scale = max(1, max(box["width"], box["height"]) / MAX_IMAGE_PIXELS)
        size = max(1, round(box["width"] / scale)), max(1, round(box["height"] / scale))
        image = Image.frombytes("RGB", shot.size, shot.bgra, "raw", "BGRX").resize(size)
        for kind in ("png", "jpeg"):
            image.save(file := BytesIO(), kind)
            if file.tell() <= _MAX_PNG_BYTES:
                break
        return {
            "image": {"media_type": f"image/{kind}", "data": b64encode(file.getvalue()).decode()},
            "image_size": size,
            "to_click": f"x = {box['left']} + {scale:.4g} * image_x, y = {box['top']} + {scale:.4g} * image_y",
        }


def _holds(box: dict[str, int], x: int, y: int) -> bool:
    return 0 <= x - box["left"] < box["width"] and 0 <= y - box["top"] < box["height"]


def _require_accessibility() -> None:
    """Without it macOS drops every event, and reports nothing."""
    if sys.platform == "darwin":
        from entities.capabilities.desktop.host.quartz import may_send_events

        if not may_send_events():
            raise Failure("Allow populace in System Settings, under Privacy & Security, Accessibility.")


def _arrange_windows(gui: Any, request: Request) -> None:
    action = request["action"]
    if is_mac():
        if action == "switch_app":
            automate("system.launch", request)
        elif action == "minimize_all":
            automate("system.minimize_all", {})
        else:
            run("open", "-n", "-a", "Mission Control", *(["--args", "1"] if action == "show_desktop" else []))
        return
    from entities.capabilities.desktop.host import x11

    if action == "switch_app":
        x11.activate(request["app_name"])
    elif action == "minimize_all":
        x11.minimize_all()
    elif action == "show_desktop":
        x11.show_desktop()
    else:
        gui.press("win")  # GNOME's overview
