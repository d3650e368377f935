"""A conversation at the terminal: streamed Markdown, with the tools' activity between."""

import json
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prompt_toolkit import PromptSession
from rich.console import RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner
from rich.text import Text

from entities.cli.client import Client, PopulaceError, Sending
from entities.cli.terminal import console, describe, local_zone, one_line, plain
from surfaces.markdown import parser

LEAVE = ("/quit", "/exit")


class Chat:
    def __init__(self, client: Client, entity: str, conversation: str) -> None:
        self._client, self._entity, self._conversation = client, entity, conversation
        self._console = console()
        self._name = one_line(client.entity(entity)["name"])
        self._at_terminal = sys.stdin.isatty()
        self._can_approve = self._at_terminal and client.request("GET", "/api/whoami")["role"] == "operator"
        self._draft = ""
        self._spinner = Spinner("dots", style="dim")

    def run(self) -> None:
        if self._at_terminal:
            self._console.print(
                f"You are talking with {self._name}. Ctrl-C stops a reply; Ctrl-D leaves.", style="dim"
            )
        for line in self._lines():
            if line.strip() in LEAVE:
                return
            if line.strip():
                self._turn(line.rstrip("\r\n"))

    def _lines(self) -> Iterator[str]:
        if not self._at_terminal:
            yield from sys.stdin
            return
        session: PromptSession[str] = PromptSession()
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):  # as in a shell, it only clears the line
                    yield session.prompt("\nyou> ")

    def _turn(self, text: str) -> None:
        id, self._draft = uuid.uuid4().hex, ""
        self._spinner.text = ""
        options: Sending = {"conversation": self._conversation, "id": id, "timezone": local_zone()}
        try:
            with Live(console=self._console, get_renderable=self._unfinished, transient=True) as live:
                for frame in self._client.stream(self._entity, text, **options):
                    if frame["type"] == "approval_asked" and self._can_approve:
                        live.stop()
                        self._ask(frame)
                        live.start()
                    else:
                        self._show(frame)
        except KeyboardInterrupt:
            with suppress(PopulaceError):
                self._client.cancel(self._entity, id)
            self._console.print("Stopped.", style="dim")
        except PopulaceError as error:
            if not self._at_terminal:
                raise
            self._console.print(plain(str(error)), style="red")

    def _unfinished(self) -> RenderableType:
        if not self._console.is_terminal:
            return ""
        last_screen = "\n".join(self._draft.splitlines()[-max(self._console.height - 4, 1) :])
        return _markdown(last_screen) if self._draft else self._spinner

    def _show(self, frame: Mapping[str, Any]) -> None:
        self._spinner.text = Text(one_line(frame["text"]) if frame["type"] == "status" else "", style="dim")
        match frame["type"]:
            case "delta":
                self._draft += frame["text"]
            case "reset":
                self._draft = ""
            case "assistant" | "said":
                self._draft = ""
                if frame["text"].strip():
                    self._console.print(f"{self._name}>", style="bold cyan")
                    self._console.print(_markdown(frame["text"]))
                for file in frame.get("files", ()):
                    saving = f"populace download {self._entity} {frame['seq']}"
                    self._console.print(f"  {one_line(file['name'])}: {saving}", style="dim")
                for call in frame.get("calls", ()):
                    self._console.print("  →", one_line(f"{call['name']} {call['arguments']}"), style="dim")
            case "tool_result" | "approval_asked" | "compacted" | "delayed" | "notice":
                self._console.print(
                    f"  {describe(frame)}", style="yellow" if frame.get("is_error") else "dim"
                )
            case "turn_ended" if frame["status"] != "done":
                self._console.print(plain(frame["error"] or "The turn was cancelled."), style="red")

    def _ask(self, asked: Mapping[str, Any]) -> None:
        self._console.print(
            plain(f"{asked['tool']} needs approval, because {asked['reason']}:"), style="yellow"
        )
        self._console.print(json.dumps(asked["arguments"], indent=2))
        answer = ""
        with suppress(EOFError):
            answer = input("Run it? [y/N] ")
        decision = "approve" if answer.strip().lower() in ("y", "yes") else "deny"
        try:
            self._client.request("POST", f"/api/approvals/{asked['approval']}", json={"decision": decision})
        except PopulaceError as error:
            self._console.print(plain(str(error)), style="dim")


def _markdown(text: str) -> Markdown:
    shown = Markdown("", hyperlinks=False)
    shown.parsed = parser().parse(plain(text))
    return shown
