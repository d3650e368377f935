"""The tool `use_mac`."""

import posixpath
from base64 import b64decode
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from entities.capabilities.desktop.client import SECONDS, Line, Name, ask, require, with_image
from entities.capabilities.desktop.tools.macos.policy import NEEDS, READING, SETTING, judge
from entities.capabilities.execution.client import execution
from entities.gates.addresses import Guard
from entities.gates.redaction import MASK
from entities.gates.sealing import unseal
from entities.interface import Arguments, Context, Result, ToolError, tool

MAX_PASSWORD_BYTES = 1000


def _moment(text: str) -> str:
    """JavaScript reads a bare date as UTC, but a date with a time as local."""
    try:
        return datetime.fromisoformat(text).isoformat(timespec="seconds")
    except ValueError:
        raise ValueError("expected ISO 8601, such as 2027-03-01T09:30") from None


Moment = Annotated[str, AfterValidator(_moment)]
Text = Annotated[str, Field(max_length=100_000)]


class Errand(Arguments):
    action: str = Field(json_schema_extra={"enum": list(NEEDS)})
    query: Line | None = None
    text: Text | None = None
    title: Line | None = None
    name: Line | None = Field(None, description="Of a contact or a shortcut.")
    path: Line | None = Field(None, description="finder: on the Mac. screenshot: a PNG in the workspace.")
    limit: int = Field(25, ge=1, le=500)
    calendar: Line | None = None
    start: Moment | None = Field(None, description="ISO 8601. With no offset, times are the Mac's own.")
    end: Moment | None = None
    days: int = Field(7, ge=1, le=366)
    location: Line | None = None
    all_day: bool = False
    notes: Text | None = None
    list_name: Line | None = None
    due_date: Moment | None = None
    priority: int = Field(0, ge=0, le=9, description="1 is high, 9 is low, 0 is none.")
    show_completed: bool = False
    email: Line | None = None
    phone: Line | None = None
    company: Line | None = None
    to: Line | None = Field(None, description="For mail, commas separate addresses.")
    cc: Line | None = None
    subject: Line | None = None
    body: Text | None = None
    attachment: Line | None = Field(None, description="A file in the workspace.")
    url: str | None = None
    tags: Line | None = Field(None, description="To add, with commas between.")
    level: float | None = Field(
        None, ge=0, le=100, description="Volume to 100, brightness to 1. Omit to read."
    )
    enable: bool | None = None
    app_name: Name | None = None
    subtitle: Line | None = None
    sound: Name | None = None
    voice: Name | None = None
    rate: int | None = Field(None, ge=50, le=700, description="Words a minute.")
    area: bool = Field(False, description="Have the person pick the area of a screenshot.")
    input_text: Text | None = None
    service: Line | None = None
    account: Line | None = None
    password: str | None = None
    script: Text | None = None
    timeout: float = Field(SECONDS, gt=0, le=600, description="Seconds.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.action not in NEEDS:
            raise ValueError(f"action must be one of {', '.join(NEEDS)}")
        require(self, self.action, NEEDS[self.action])
        if self.action == "system.brightness" and (self.level or 0) > 1:
            raise ValueError("a brightness level is from 0 to 1")
        return self

    def only_reads(self) -> bool:
        return self.action in READING or (
            self.action in SETTING and getattr(self, SETTING[self.action]) is None
        )


def _gate(ctx: Context, errand: Errand) -> str | None:
    if errand.action == "safari.open" and errand.url is not None:
        Guard(ctx.entity.network.allow).check_url(errand.url, ("https", "http"))
    return judge(ctx, errand.action)


@tool(Errand, on_host=True, untrusted=True, gate=_gate, subject=lambda errand: errand.action)
async def use_mac(ctx: Context, errand: Errand) -> Result:
    """Work a Mac's apps and settings. Give only the arguments that the action takes; an error names any that
    is missing. You never see a Keychain value: keychain.get says only that it is there."""
    request = errand.model_dump(exclude_none=True, exclude={"password", "attachment"})
    if errand.action == "keychain.set" and errand.password is not None:
        request["password"] = await _password(ctx, errand.password)
    if errand.action == "mail.send" and errand.attachment:
        request["attachment"] = await _in_workspace(ctx, errand.attachment)
    answer = await ask(ctx, "mac", request, errand.timeout)
    if errand.action == "keychain.get":
        for reading in answer:
            ctx.redactor.add(reading)
        return Result({"found": True, "password": MASK})
    if errand.action == "system.screenshot" and errand.path:
        await execution(ctx).write(errand.path, b64decode(answer["image"]["data"]))
        answer["saved"] = errand.path
    return with_image(answer)


async def _password(ctx: Context, sealed: str) -> str:
    password: Any = await unseal(ctx.site, ctx.entity.id, sealed)
    if not isinstance(password, str) or not 0 < len(password.encode(errors="replace")) <= MAX_PASSWORD_BYTES:
        raise ToolError(f"The password must be a string of 1 to {MAX_PASSWORD_BYTES} bytes.")
    if MASK in password:
        raise ToolError(f"{MASK} stands for a secret that you were not shown. Nothing was stored.")
    ctx.redactor.add(password)
    ctx.redactor.add(password.encode(errors="replace").hex())  # as `security` is given it
    return password


async def _in_workspace(ctx: Context, path: str) -> str:
    """The file's path on the Mac. Mail could read any file there, so the file tools' rules are asked first."""
    host = execution(ctx)
    if await host.read_chunk(path, 0, 1) is None:
        raise ToolError(f"{path}: no such file.")
    return posixpath.join(await host.root(), path)
