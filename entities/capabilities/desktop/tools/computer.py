"""The screen, the mouse and the keyboard of the execution host."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from entities.capabilities.desktop.client import SECONDS, Name, ask, is_remote, require, with_image
from entities.capabilities.execution.client import desktop_lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import (
    Arguments,
    Context,
    Declaration,
    Family,
    Result,
    Secrets,
    Switch,
    ToolError,
    missing_extra,
    tool,
)

MAX_TYPING_SECONDS = 300

Position = Annotated[int, Field(ge=-32_768, le=32_767)]
Key = Annotated[str, Field(min_length=1, max_length=20, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]

_LOOKING = ("screenshot", "mouse_position", "screen_size", "get_system_info")
_NEEDS = {
    "move_mouse": "x y",
    "drag": "to_x to_y",
    "type": "text",
    "key_press": "key",
    "hotkey": "keys",
    "switch_app": "app_name",
}


class ComputerSettings(Switch):
    path: ClassVar[str] = "capabilities.computer"

    enabled: bool = False
    require_approval: bool = Field(True, description="Ask before each action that does more than look.")


class Gesture(Arguments):
    action: Literal[
        "screenshot", "mouse_position", "screen_size", "get_system_info",
        "click", "double_click", "right_click", "middle_click", "move_mouse", "drag", "scroll",
        "type", "key_press", "hotkey", "switch_app", "minimize_all", "show_desktop", "mission_control",
    ]  # fmt: skip
    x: Position | None = Field(None, description="Default: where the pointer is.")
    y: Position | None = None
    to_x: Position | None = Field(None, description="Where a drag ends.")
    to_y: Position | None = None
    text: str | None = Field(
        None, min_length=1, max_length=5000, pattern=r"^([^\x00-\x1f\x7f-\x9f]|\t|\r?\n)*$"
    )
    key: Key | None = Field(None, description="Such as enter, tab, esc, left or f5.")
    keys: list[Key] | None = Field(None, min_length=1, max_length=5, description='Such as ["ctrl", "s"].')
    clicks: int | None = Field(
        None, ge=1, le=100, description="How many clicks, presses or steps of scrolling."
    )
    direction: Literal["up", "down", "left", "right"] = "down"
    button: Literal["left", "middle", "right"] = "left"
    duration: float = Field(0.2, ge=0, le=10, description="Seconds that a move or drag takes.")
    interval: float = Field(0.01, ge=0, le=2, description="Seconds between keys or clicks.")
    region: list[Position] | None = Field(
        None, min_length=4, max_length=4, description="left, top, width, height."
    )
    app_name: Name | None = None
    screen_number: int = Field(1, ge=0, description="0 is all screens together.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(self, self.action, _NEEDS.get(self.action, ""))
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")
        if self.pause_seconds > MAX_TYPING_SECONDS:
            raise ValueError(f"that would take over {MAX_TYPING_SECONDS} s; shorten the text or the interval")
        return self

    @property
    def pause_seconds(self) -> float:
        return self.interval * max(len(self.text or ""), self.clicks or 0)

    def only_looks(self) -> bool:
        return self.action in _LOOKING


def _gate(ctx: Context, gesture: Gesture) -> str | None:
    """Nobody is asked to approve what can't be done."""
    if lack := _lacks(ctx.entity, ctx.site.secrets):
        raise ToolError(lack)
    if not gesture.only_looks() and ctx.entity.section(ComputerSettings).require_approval:
        return "it works the desktop's mouse, keyboard or windows"
    return None


@tool(Gesture, on_host=True, untrusted=True, gate=_gate, subject=lambda gesture: gesture.action)
async def use_computer(ctx: Context, gesture: Gesture) -> Result:
    """See the desktop's screen, and work its mouse and keyboard. Take a screenshot before you act, and
    another to see what happened. Its `to_click` turns a place in the image into x and y."""
    request = gesture.model_dump(exclude_none=True)
    return with_image(await ask(ctx, "screen", request, SECONDS + gesture.pause_seconds))


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    return desktop_lacks(entity, secrets) or (None if is_remote(entity) else missing_extra("computer"))


FAMILY = Family(
    "The desktop's screen, mouse and keyboard",
    [replace(use_computer, harmless=Gesture.only_looks)],
    switch=ComputerSettings,
    sections=[ExecutionSettings],
    in_order=True,
    extra="computer",
    lacks=_lacks,
    keywords=("screen", "mouse", "click", "keyboard", "desktop", "window", "computer"),
)
