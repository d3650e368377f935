"""Gets the attention of whoever sits at this machine."""

import html
import os
import shutil
from collections.abc import Callable

from entities.capabilities.desktop.host.programs import Failure, Request, automate, is_mac, run

_URGENCIES = {"info": "normal", "success": "normal", "warning": "normal", "error": "critical"}


def perform(request: Request) -> dict[str, str | None]:
    """For each of the methods, None or why it failed."""
    outcomes: dict[str, str | None] = dict.fromkeys(request["methods"])
    for method in outcomes:
        try:
            _METHODS[method](request)
        except Failure as failure:
            outcomes[method] = str(failure)
    return outcomes


def speak(text: str, voice: str | None, rate: int | None = None) -> None:
    text = text.replace("[", "[ ")  # `say` and eSpeak obey what stands between [[ and ]]
    chosen = ["-v", voice] if voice else []
    if is_mac():
        run("say", *chosen, *(["-r", str(rate)] if rate else []), "-f", "-", stdin=text)
    elif shutil.which("spd-say") and not shutil.which("espeak-ng"):
        run("spd-say", "--wait", *(["-y", voice] if voice else []), "--", text)
    else:
        run("espeak-ng", *chosen, "--stdin", stdin=text, package="espeak-ng or speech-dispatcher")


def _show(request: Request) -> None:
    text = "\n".join(filter(None, [request["message"], request.get("url")]))
    if is_mac():
        automate("system.notify", {**request, "text": text})
        return
    # The body is markup to the server, and notify-send reads C's escapes in it.
    body = html.escape("\n".join(filter(None, [request.get("subtitle"), text])), quote=False)
    options = ["--app-name=populace", f"--urgency={_URGENCIES[request['severity']]}"]
    if sound := request.get("sound"):
        options.append(f"--hint=string:sound-name:{sound}")
    try:
        run(
            "notify-send",
            *options,
            "--",
            request["title"],
            body.replace("\\", "\\\\"),
            package="libnotify-bin",
        )
    except Failure as failure:
        if "D-Bus" not in str(failure) and "DBus" not in str(failure):
            raise
        raise Failure(f"{failure}. Start the fleet or `populace executor` in a desktop session.") from None


def _ring(request: Request) -> None:
    if is_mac():
        automate("system.beep", {})
        return
    import psutil

    # This process has no terminal, but the fleet or the executor above it may.
    try:
        terminal = next(filter(None, (parent.terminal() for parent in psutil.Process().parents())), None)
        if terminal is None:
            raise Failure("The execution host was not started from a terminal, so it has no bell.")
        with open(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "wb") as file:
            file.write(b"\a")
    except (OSError, psutil.Error) as error:
        raise Failure(f"The terminal's bell can't be rung: {error}") from None


def _play(request: Request) -> None:
    if is_mac():
        run("afplay", f"/System/Library/Sounds/{request.get('sound', 'Glass')}.aiff")
    else:
        run("canberra-gtk-play", f"--id={request.get('sound', 'message')}", package="gnome-session-canberra")


_METHODS: dict[str, Callable[[Request], None]] = {
    "native": _show,
    "bell": _ring,
    "sound": _play,
    "speak": lambda request: speak(request["message"], request.get("voice")),
}
