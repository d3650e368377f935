"""`manage_tools`, and the tools that it has loaded."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from entities.capabilities.execution.client import execution, lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.survey import Query
from entities.capabilities.runtime_tools import loading
from entities.capabilities.runtime_tools.loading import (
    MAX_SOURCE_BYTES,
    ToolFile,
    ToolLoader,
    decoded,
    tool_names,
)
from entities.capabilities.runtime_tools.running import shown, try_out
from entities.capabilities.runtime_tools.settings import RuntimeToolsSettings
from entities.capabilities.runtime_tools.signatures import EXAMPLE, MAX_SOURCE_CHARS, signatures
from entities.interface import (
    Answer,
    Arguments,
    Commit,
    Context,
    Declaration,
    Family,
    Offer,
    Refused,
    Secrets,
    ToolError,
    Tx,
    explain,
    tool,
)
from entities.tools.approval import reason_to_read_workspace

MAX_DISCOVERED = 40

_PERMISSIONS = {
    "create": "allow_create",
    "fetch": "allow_create",
    "add": "allow_install",
    "reload": "allow_install",
}
_NEEDS = {
    "sandbox": "code",
    "create": "code",
    "fetch": "url",
    "add": "tools",
    "reload": "name",
    "remove": "name",
}
_MARK = r"^\s*(from populace import|import populace)\b"


class Request(Arguments):
    action: Literal["list", "discover", "sandbox", "create", "fetch", "add", "reload", "remove"]
    code: str | None = Field(None, max_length=MAX_SOURCE_CHARS, description="For sandbox and create.")
    url: str | None = Field(None, max_length=2000, description="For fetch: a Python file at https://")
    tools: str | None = Field(
        None, max_length=4096, description="In the workspace: for add a Python file, for discover a folder."
    )
    name: str | None = Field(
        None,
        max_length=200,
        description="A tool, or a file of tools. Loading under a name in use replaces that file.",
    )
    arguments: dict[str, Any] | None = Field(None, description="For sandbox: call the tool with these.")
    verbose: bool = Field(False, description="For list: show the source too.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (needed := _NEEDS.get(self.action)) and not getattr(self, needed):
            raise ValueError(f"{self.action} needs {needed}")
        if self.action in ("create", "fetch", "add"):
            if self.name and not re.fullmatch(r"[\w.-]{1,64}", self.name, re.ASCII):
                raise ValueError("name takes up to 64 ASCII letters, digits and _.-")
            if (
                sum(map(bool, (self.code, self.url, self.tools))) > 1
            ):  # or an Operator might read the wrong one
                raise ValueError(f"{self.action} takes {needed}, and no other of code, url and tools")
        elif self.action == "reload" and (self.code or self.url or self.tools):
            raise ValueError("reload takes only name")
        return self


def _check_allowed(ctx: Context, action: str) -> None:
    settings = ctx.entity.section(RuntimeToolsSettings)
    if (key := _PERMISSIONS.get(action)) and not (settings.enabled and getattr(settings, key)):
        raise Refused(f"{action} is off. An Operator can set runtime_tools.{key}: true.")


def _gate(ctx: Context, request: Request) -> str | None:
    """Nobody is asked to approve what could not be loaded anyway."""
    _check_allowed(ctx, request.action)
    if request.action == "create":
        tool_names(request.code or "")
    elif request.action == "fetch":
        from entities.capabilities.web.client import client_for

        client_for(ctx).check_url(request.url or "")
    if request.action in _PERMISSIONS:
        return "it loads code that then runs as a tool"
    if request.action == "remove" and ctx.origin.role != "operator":
        return "it takes a tool from everyone, and the person who asked is not an Operator"
    return reason_to_read_workspace(ctx) if request.action == "discover" else None


@tool(Request, repeatable=True, gate=_gate)
async def manage_tools(ctx: Context, request: Request) -> Answer | Commit:
    """Your own Python tools. list: those loaded. discover: files of tools in the workspace. sandbox: try code,
    with no workspace or network. create, fetch, add: load from code, a URL or a workspace file, once an
    Operator approves. reload: read a fetched or added file again. remove: unload a file."""
    _check_allowed(ctx, request.action)
    match request.action:
        case "list":
            return _list(await ToolLoader.of(ctx), request)
        case "discover":
            return await _discover(ctx, request.tools or ".")
        case "sandbox":
            return await _sandbox(ctx, request)
        case "remove":
            return _remove(ctx, await _own_file(ctx, request.name or ""))
        case "reload":
            old = await _own_file(ctx, request.name or "")
            if old.came_by == "create":
                raise ToolError(
                    f"{old.name} has no file to read again. To change it, create it under that name."
                )
            if old.came_by == "fetch":
                _check_allowed(ctx, "fetch")
            return await _load(ctx, replace(old, source=await _obtain(ctx, old.came_by, old.address)))
        case action:
            address = request.url or request.tools or ""
            source = request.code or await _obtain(ctx, action, address)
            return await _load(ctx, ToolFile(request.name or "", source, action, address, ()))


def _list(loaded: ToolLoader, request: Request) -> Answer:
    files = [_find(loaded, request.name)] if request.name else loaded.files
    rows = [
        {"name": file.name, "tools": file.tools, "from": f"{file.came_by} {file.address}".strip()}
        | ({"source": file.source} if request.verbose and file.came_by != "config" else {})
        for file in files
    ]
    return {"files": rows} | ({"problems": loaded.problems} if loaded.problems else {})


async def _discover(ctx: Context, folder: str) -> Answer:
    findings = await execution(ctx).survey(Query("lines", folder, "*.py", _MARK))
    paths = list(dict.fromkeys(found.path for found in findings.found))
    rows: list[dict[str, Any]] = []
    for path in paths[:MAX_DISCOVERED]:
        try:
            found = await asyncio.to_thread(signatures, await _obtain(ctx, "add", path))
            rows.append({"path": path, "tools": {one.spec.name: one.spec.description[:200] for one in found}})
        except ToolError as error:
            rows.append({"path": path, "problem": str(error).splitlines()[0]})
    more = findings.truncated or len(paths) > MAX_DISCOVERED
    return {"files": rows} | ({"note": "There are more. Name a folder in tools."} if more else {})


async def _sandbox(ctx: Context, request: Request) -> Answer:
    source = request.code or ""
    names = await asyncio.to_thread(tool_names, source)
    if request.arguments is None:
        await try_out(ctx, source)
        return {"valid": True, "tools": names}
    name = names[0] if len(names) == 1 else request.name
    if name not in names:
        raise ToolError(f"Say in name which to call: {', '.join(names)}.")
    try:
        arguments = signatures(source)[names.index(name)].parse(request.arguments)
    except ValidationError as error:
        raise ToolError(f"Invalid arguments for {name}: {explain(error)}") from None
    return {"valid": True, "tools": names, "result": shown(await try_out(ctx, source, name, arguments))}


async def _obtain(ctx: Context, came_by: str, address: str) -> str:
    if came_by == "add":
        return decoded(await execution(ctx).read(address, MAX_SOURCE_BYTES))
    from entities.capabilities.web.client import client_for

    response = await client_for(ctx).request("GET", address, max_bytes=MAX_SOURCE_BYTES)
    if not response.ok:
        raise ToolError(f"The URL answered with status {response.status}.")
    if response.media_type == "text/html":
        raise ToolError("The URL is of a web page. Give the address of the raw Python file.")
    return decoded(response.body)


async def _load(ctx: Context, file: ToolFile) -> Commit:
    names = await asyncio.to_thread(tool_names, file.source)
    loaded = await ToolLoader.of(ctx)
    own = {name for other in loaded.files for name in other.tools}
    others = {other.name.lower() for other in ctx.tools if other.name not in own}
    if taken := [name for name in names if name.lower() in others]:
        raise Refused(f"You already have a tool named {taken[0]}. Rename the function.")
    await try_out(ctx, file.source)
    file = replace(file, name=file.name.removesuffix(".py") or names[0], tools=names)
    given = [other for other in loaded.files if other.came_by == "config"]

    def save(tx: Tx) -> Answer:
        old = loading.save(tx, ctx.entity.id, file, given)
        done = {"loaded": file.name, "tools": names, "note": "You can call them now."}
        return done | ({"replaced": old.tools} if old else {})

    return Commit(save)


def _remove(ctx: Context, file: ToolFile) -> Commit:
    def remove(tx: Tx) -> Answer:
        loading.remove(tx, ctx.entity.id, file.name)
        return {"removed": file.name, "tools": file.tools}

    return Commit(remove)


async def _own_file(ctx: Context, name: str) -> ToolFile:
    file = _find(await ToolLoader.of(ctx), name)
    if file.came_by == "config":
        raise Refused(f"{name} comes from runtime_tools.files, which only an Operator changes.")
    return file


def _find(loaded: ToolLoader, name: str) -> ToolFile:
    by_tool = {tool: file for file in reversed(loaded.files) for tool in file.tools}
    known = by_tool | {file.name: file for file in loaded.files}
    if file := known.get(name) or known.get(name.removesuffix(".py")):
        return file
    raise ToolError(f"Nothing named {name} is loaded. Loaded: {', '.join(known) or 'nothing'}.")


async def _offer(ctx: Context, targets: Sequence[str]) -> Offer:
    settings, loaded = ctx.entity.section(RuntimeToolsSettings), await ToolLoader.of(ctx)
    ways = ["see what is loaded (list)"]
    ways += ["load a file from the workspace (discover, then add)"] * settings.allow_install
    ways += ["write the tool yourself (try it with sandbox, then create)"] * settings.allow_create
    rule = (
        "If a task needs a capability that none of your tools has, neither give up nor fake the result. "
        f"Use manage_tools to {', or '.join(ways)}, and carry on. "
    )
    if settings.allow_create or settings.allow_install:
        rule += f"Loading waits for an Operator's approval. A tool is a typed Python function:\n{EXAMPLE}"
    else:
        rule += "You may not load new tools, so if none fits, say what is missing."
    return Offer(
        loaded.tools, rule, notes={"Tools of yours that can't be loaded": "\n".join(loaded.problems)}
    )


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    return lacks(entity, secrets) or " ".join(loading.configured(entity, secrets)[1]) or None


FAMILY = Family(
    "Write, load and remove Python tools of its own.",
    [replace(manage_tools, harmless=lambda request: request.action in ("list", "discover", "sandbox"))],
    switch=RuntimeToolsSettings,
    sections=[ExecutionSettings],
    offer=_offer,
    changing=True,
    lacks=_lacks,
)
