"""Runs the system's own programs, with no shell between."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Request = Mapping[str, Any]

_SCRIPTS = Path(__file__).with_name("scripts")
_PERMISSIONS = {"(-1743)": "Automation", "(-25211)": "Accessibility", "(1002)": "Accessibility"}


class Failure(Exception):
    """Its text goes to the model."""


def is_mac() -> bool:
    return shutil.which("osascript") is not None


def run(*argv: str, stdin: str = "", package: str | None = None) -> str:
    """What the program printed, less the last line end."""
    # In the C locale, GLib refuses arguments that aren't ASCII.
    env = {**os.environ, "LC_ALL": "en_US.UTF-8" if is_mac() else "C.UTF-8"}
    try:
        ended = subprocess.run(argv, input=stdin.encode(errors="replace"), capture_output=True, env=env)
    except FileNotFoundError:
        advice = f" Install {package} there." if package else ""
        raise Failure(f"The execution host has no `{argv[0]}`.{advice}") from None
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip() or f"exit code {ended.returncode}"
        for code, permission in _PERMISSIONS.items():
            if said.endswith(code):
                said += f" Allow it in System Settings, under Privacy & Security, {permission}."
        raise Failure(f"{argv[0]} failed: {said}")
    return ended.stdout.decode(errors="replace").removesuffix("\n")


def automate(action: str, arguments: Request) -> Any:
    """Run `<script>.<function>` of the scripts folder. The script is fixed, and reads its arguments from stdin."""
    script, _, function = action.partition(".")
    source = "".join((_SCRIPTS / f"{name}.js").read_text(encoding="utf-8") for name in ("common", script))
    request = json.dumps({"name": function, "given": arguments})
    return json.loads(run("osascript", "-l", "JavaScript", "-e", source, stdin=request))
