"""Reads one request as JSON from stdin, and prints `{value}` or `{error}`."""

import json
import sys
from contextlib import redirect_stdout
from importlib import import_module

from entities.capabilities.desktop.host.programs import Failure


def main() -> None:
    request = json.load(sys.stdin)
    try:
        with redirect_stdout(sys.stderr):  # Xlib prints its warnings
            reply = {"value": import_module(f"{__package__}.{sys.argv[1]}").perform(request)}
    except Failure as failure:
        reply = {"error": str(failure)}
    json.dump(reply, sys.stdout)
