"""An Entity's files of tools: those that its config names, and those that it has loaded into the store."""

import asyncio
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from os.path import abspath
from pathlib import Path
from typing import Any, Literal

from entities.base.manifests import registry
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.runtime_tools.running import as_tool
from entities.capabilities.runtime_tools.settings import RuntimeToolsSettings
from entities.capabilities.runtime_tools.signatures import MAX_SOURCE_CHARS, signatures
from entities.interface import ConfigError, Context, Declaration, Refused, Secrets, Tool, ToolError, Tx
from entities.tools.family import family_names, load_family

MAX_TOOLS = 32
MAX_SOURCE_BYTES = 4 * MAX_SOURCE_CHARS

_RESERVED_PREFIXES = ("mcp_", "ar_", "browser_", "code_task_")


@dataclass(frozen=True, slots=True)
class ToolFile:
    name: str
    source: str
    came_by: Literal["create", "fetch", "add", "config"]
    address: str
    """Its URL or path, if it has one."""
    tools: Sequence[str]


class ToolLoader:
    """Hands out the same tools for as long as their source stays the same, so that each is built once."""

    busy = False

    def __init__(self) -> None:
        self.files: list[ToolFile] = []
        self.tools: list[Tool[Any]] = []
        self.problems: list[str] = []
        self._seen: object = None
        self._looking = asyncio.Lock()

    @staticmethod
    async def of(ctx: Context) -> "ToolLoader":
        loader = ctx.resources.get(ToolLoader, ToolLoader)
        async with loader._looking:
            kept = await ctx.site.store.read(stored, ctx.entity.id)
            if kept or loader.files or loader.problems or ctx.entity.section(RuntimeToolsSettings).files:
                await asyncio.to_thread(loader._update, ctx.entity, ctx.site.secrets, kept)
        return loader

    async def close(self) -> None:
        pass

    def _update(self, entity: Declaration, secrets: Secrets, kept: list[ToolFile]) -> None:
        given, problems = configured(entity, secrets)
        if (seen := (given, kept, tuple(problems))) == self._seen:
            return
        tools: dict[str, Tool[Any]] = {}
        for file in (*given, *kept):
            try:
                for signature in signatures(file.source):
                    if (name := signature.spec.name) in tools:
                        problems.append(f"{name} in {file.name} is hidden by a tool from the config.")
                    tools.setdefault(name, as_tool(file.source, signature))
            except ToolError as error:  # stored under another version of Python
                problems.append(f"{file.name} can't be read: {error}")
        self.files, self.tools, self.problems, self._seen = [*given, *kept], [*tools.values()], problems, seen


def tool_names(source: str) -> list[str]:
    """Raises if the source is not a valid file of tools, or would take a name that is populace's own."""
    names = [signature.spec.name for signature in signatures(source)]
    if len(names) > MAX_TOOLS:
        raise ToolError(f"A file holds at most {MAX_TOOLS} tools.")
    for name in names:
        if name.lower() in _built_in() or name.lower().startswith(_RESERVED_PREFIXES):
            raise Refused(f"The name {name} is kept for a built-in tool or grant. Rename the function.")
    return names


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError("The file is not UTF-8 text.") from None


def configured(entity: Declaration, secrets: Secrets) -> tuple[list[ToolFile], list[str]]:
    """The files that `runtime_tools.files` names, and what is wrong with those that can't be used."""
    files: list[ToolFile] = []
    problems = []
    for address in dict.fromkeys(entity.section(RuntimeToolsSettings).files):
        try:
            source = _read(entity, secrets, address)
            file = ToolFile(address, source, "config", address, tool_names(source))
            _check_fits(file, files)
            files.append(file)
        except (ToolError, ConfigError, ValueError) as error:
            problems.append(f"runtime_tools.files: {address}: {error}")
        except OSError as error:
            problems.append(f"runtime_tools.files: {address}: {error.strerror}.")
    return files, problems


def stored(tx: Tx, entity: str) -> list[ToolFile]:
    bodies = tx.column("SELECT body FROM runtime_tools WHERE entity = ? ORDER BY name", entity)
    return [ToolFile(**json.loads(body)) for body in bodies]


def save(tx: Tx, entity: str, file: ToolFile, given: Iterable[ToolFile]) -> ToolFile | None:
    """It replaces the stored file of its name, which is returned."""
    others = {other.name: other for other in stored(tx, entity)}
    replaced = others.pop(file.name, None)
    _check_fits(file, [*given, *others.values()])
    tx.run(
        "INSERT INTO runtime_tools (entity, name, body) VALUES (?, ?, ?) "
        "ON CONFLICT (entity, name) DO UPDATE SET body = excluded.body",
        *(entity, file.name, json.dumps(asdict(file))),
    )
    return replaced


def remove(tx: Tx, entity: str, name: str) -> None:
    tx.run("DELETE FROM runtime_tools WHERE entity = ? AND name = ?", entity, name)


def _check_fits(file: ToolFile, others: Sequence[ToolFile]) -> None:
    taken = {name.lower(): other for other in others for name in other.tools}
    for name in file.tools:
        if other := taken.get(name.lower()):
            raise Refused(
                f"{other.name} already has a tool named {name}. Rename the function, or replace that file."
            )
    if len(taken) + len(file.tools) > MAX_TOOLS:
        raise ToolError(f"An Entity has at most {MAX_TOOLS} runtime tools. Remove some first.")


def _read(entity: Declaration, secrets: Secrets, address: str) -> str:
    def located(text: str) -> Path:
        return Path(abspath(entity.base_dir / secrets.expand(re.sub("^~(?=/|$)", "${HOME}", text))))

    path, settings = located(address), entity.section(ExecutionSettings)
    workspace = settings.workspace_dir and not settings.base_url and located(settings.workspace_dir).resolve()
    # Its folders count too, since a link in the workspace may be turned to point anywhere.
    if workspace and any(step.resolve().is_relative_to(workspace) for step in (path, *path.parents)):
        raise ToolError("It is in the workspace, where the Entity could change it unapproved. Move it out.")
    if (size := path.stat().st_size) > MAX_SOURCE_BYTES or not path.is_file():
        raise ToolError(
            f"It must be a file of at most {MAX_SOURCE_CHARS:,} characters ({size:,} bytes found)."
        )
    return decoded(path.read_bytes())


@cache
def _built_in() -> frozenset[str]:
    """Granted or not, since a grant may come later, and `requires_approval` goes by these names."""
    tools = (tool.name for name in family_names() for tool in load_family(name).tools)
    return frozenset({*tools, *family_names(), *registry().bundles})
