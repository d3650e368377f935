"""A Mac's apps and settings. Most actions are a function in the scripts folder; the rest are here."""

import json
import os
import tempfile
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from entities.capabilities.desktop.host.alerts import speak
from entities.capabilities.desktop.host.programs import Failure, Request, automate, is_mac, run

_MAX_IMAGE_PIXELS = 1280
_MAX_SECURITY_LINE_BYTES = 4095
"""`security -i` reads the rest of a longer line as another command."""


def perform(request: Request) -> Any:
    if not is_mac():
        raise Failure("The execution host is not a Mac: it has no `osascript`.")
    if "path" in request:
        request = {**request, "path": os.path.expanduser(request["path"])}
    action = request["action"]
    return _PROGRAMS[action](request) if action in _PROGRAMS else automate(action, request)


def _say(request: Request) -> dict[str, Any]:
    speak(request["text"], request.get("voice"), request.get("rate"))
    return {"said": True}


def _screenshot(request: Request) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "screen.png")
        run("screencapture", "-x", "-i" if request["area"] else "-m", str(file))
        if not file.exists():
            raise Failure(
                "No screenshot was taken. The person cancelled it, or Screen Recording is not allowed."
            )
        run("sips", "-Z", str(_MAX_IMAGE_PIXELS), str(file))
        return {"image": {"media_type": "image/png", "data": b64encode(file.read_bytes()).decode()}}


def _wifi(request: Request) -> dict[str, Any]:
    report = json.loads(run("system_profiler", "-json", "SPAirPortDataType"))["SPAirPortDataType"]
    interfaces = [each for part in report for each in part.get("spairport_airport_interfaces", ())]
    return {
        each["_name"]: {
            "status": each.get("spairport_status_information"),
            "network": each.get("spairport_current_network_information"),
        }
        for each in interfaces
    }


def _item(request: Request) -> list[str]:
    return ["-s", request["service"], *(["-a", request["account"]] if "account" in request else [])]


def _read_password(request: Request) -> list[str]:
    """What it may be: `security` prints in hex a value that is not plain ASCII, and doesn't say so."""
    readings = [run("security", "find-generic-password", *_item(request), "-w")]
    with suppress(ValueError):
        readings.append(bytes.fromhex(readings[0]).decode())
    return readings


def _store_password(request: Request) -> dict[str, Any]:
    """By stdin, since every user of the machine can read a command line."""
    words = [word.replace("\\", "\\\\").replace('"', '\\"') for word in _item(request)]
    quoted = " ".join(f'"{word}"' for word in words)
    line = f"add-generic-password -U {quoted} -X {request['password'].encode().hex()}\n"
    if len(line.encode()) > _MAX_SECURITY_LINE_BYTES:
        raise Failure("The service, account and password are too long together.")
    run("security", "-i", stdin=line)
    if request["password"] not in _read_password(request):  # its exit code doesn't tell
        raise Failure("The Keychain kept its old value. It may be locked.")
    return {"stored": True}


def _delete_password(request: Request) -> dict[str, Any]:
    run("security", "delete-generic-password", *_item(request))
    return {"deleted": True}


def _raw(language: str) -> Callable[[Request], dict[str, Any]]:
    return lambda request: {"result": run("osascript", "-l", language, "-", stdin=request["script"])}


_PROGRAMS: dict[str, Callable[[Request], Any]] = {
    "system.say": _say,
    "system.screenshot": _screenshot,
    "system.wifi": _wifi,
    "system.battery": lambda request: {"battery": run("pmset", "-g", "batt")},
    "keychain.get": _read_password,
    "keychain.set": _store_password,
    "keychain.delete": _delete_password,
    "applescript": _raw("AppleScript"),
    "jxa": _raw("JavaScript"),
}
