"""Picks where an Entity's commands run: the executor, this machine unconfined, or the sandbox."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from entities.base import attachments
from entities.capabilities.execution.bubblewrap import ATTACHMENTS, Reach, find_bubblewrap
from entities.capabilities.execution.interface import Execution
from entities.capabilities.execution.local import CommandSettings, LocalExecution, Machine, fleet_paths
from entities.capabilities.execution.personal import Personal, personal_workspace, remove
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.subfolder import Subfolder
from entities.interface import (
    ConfigError,
    Context,
    Declaration,
    Offer,
    Origin,
    Secrets,
    Services,
    ToolError,
    to_json,
)
from entities.tools.approval import is_trusted
from entities.tools.family import Slot, families_of, load_families

if TYPE_CHECKING:
    from entities.capabilities.execution.remote import ExecutorClient


def execution(ctx: Context) -> Execution:
    """The caller's workspace and processes. Raises `ToolError`, saying what to set, if there can be none."""
    whole = _workspace(ctx)
    return Subfolder(whole, ctx.working_folder) if ctx.working_folder else whole


def _workspace(ctx: Context) -> Execution:
    settings = ctx.entity.section(ExecutionSettings)
    if lack := _lack(ctx.entity, ctx.site.secrets, ctx.site.environ):
        raise ToolError(lack)
    updating = ctx.resources.get(_Updating, _Updating)
    terms = partial(_terms, ctx, settings)
    if settings.base_url:
        from entities.capabilities.execution.remote import Remote

        return Remote(_executor(ctx, settings.base_url), terms, updating)
    private = fleet_paths(ctx.site.home, ctx.entity.base_dir, ctx.site.environ)
    confined = ctx.unasked or not _unconfined(ctx.entity)
    machine = Machine(ctx.site.environ, confined, private, _attached(ctx), _personal(ctx))
    if ctx.unasked:
        return LocalExecution(machine, personal_workspace(ctx.folder, ctx.origin.owner), terms, updating)
    start = ctx.folder if ctx.entity.base_dir.is_relative_to(ctx.site.home.deployed) else ctx.entity.base_dir
    folder = _path(ctx, start, settings.workspace_dir) if settings.workspace_dir else ctx.folder / "workspace"
    return LocalExecution(machine, folder, terms, updating)


def works_unasked(ctx: Context) -> bool:
    """Whether this caller's files or commands would be in a workspace of their own, before any call is made."""
    if not ctx.entity.approval.trusted or (ctx.origin.may_use_tools and not ctx.entity.has_players_words):
        return False
    families = load_families(families_of("sandbox")).items()
    return any(is_trusted(ctx, Slot(tool, name, None)) for name, family in families for tool in family.tools)


def has_network(ctx: Context) -> bool:
    """Whether commands do. An unconfined executor's always do, but only it knows that it is one."""
    settings = ctx.entity.section(ExecutionSettings)
    if ctx.unasked:
        return settings.trusted.network
    return settings.network or (_unconfined(ctx.entity) and not settings.base_url)


def workspace_key(ctx: Context) -> str | None:
    """Equal for calls that share a workspace. Whatever keeps processes between calls keeps them under this."""
    return ctx.origin.owner if ctx.unasked else None


async def erase_workspace(site: Services, entity: Declaration, owner: str) -> None:
    """Delete a person's or a room's own workspace, here and on the Entity's executor."""
    ctx = Context(site, entity, Origin(owner, "guest"), f"erasure/{entity.id}", 0, unasked=True)
    await asyncio.to_thread(remove, personal_workspace(ctx.folder, owner))
    if url := entity.section(ExecutionSettings).base_url:
        await _executor(ctx, url).call("erase", None)


def _executor(ctx: Context, base_url: str) -> "ExecutorClient":
    from entities.capabilities.execution.remote import ExecutorClient

    settings = ctx.entity.section(ExecutionSettings)
    token = ctx.site.secrets.require(settings.token_env)
    ctx.redactor.add(token)
    url = ctx.site.secrets.expand(base_url).rstrip("/") + settings.rpc_path
    sender = ctx.site.home.read("fleet") or "", ctx.entity.id, ctx.actor, ctx.epoch
    return ExecutorClient(url, token, settings.timeout, *sender, ctx.call_key, _personal(ctx))


def _personal(ctx: Context) -> Personal | None:
    if not ctx.unasked:
        return None
    name = personal_workspace(ctx.folder, ctx.origin.owner).name
    limits = ctx.entity.section(ExecutionSettings).trusted
    return Personal(name, limits.disk_mb, limits.memory_mb, limits.max_processes, limits.max_timeout)


async def offer(ctx: Context, targets: Sequence[str]) -> Offer:
    """For `Family.offer`: where files and commands are."""
    settings = ctx.entity.section(ExecutionSettings)
    prompt = "You have a workspace folder. Paths and commands start there, so use relative paths."
    personal = ctx.unasked or works_unasked(ctx)
    if personal:
        network = "" if settings.trusted.network else " Commands have no network."
        prompt += f" It holds {settings.trusted.disk_mb} MB.{network}"
    elif not (settings.base_url or has_network(ctx)):
        prompt += " Commands have no network."
    attached, bare = {} if settings.base_url else _attached(ctx), _unconfined(ctx.entity) and not personal
    places = (str(file) if bare else f"{ATTACHMENTS}/{name}" for name, file in attached.items())
    named = [f"{name} is at {to_json(place)}" for name, place in zip(attached, places, strict=True)]
    return Offer(prompt=prompt, notes={"Attached files that you can read": "; ".join(named)})


def _attached(ctx: Context) -> dict[str, Path]:
    found = {name: attachments.path_of(ctx.folder, file.id) for name, file in ctx.files.items()}
    return {
        name: path for name, path in found.items() if path and name.strip(".") and len(name.encode()) < 256
    }


def lacks(entity: Declaration, secrets: Secrets) -> str | None:
    """For `Family.lacks`."""
    return _lack(entity, secrets, os.environ)


def desktop_lacks(entity: Declaration, secrets: Secrets) -> str | None:
    """Why this Entity can reach no desktop. The sandbox has none."""
    if entity.section(ExecutionSettings).base_url or _unconfined(entity):
        return lacks(entity, secrets)
    return (
        "There is no desktop to act on. On the desktop's machine, start `populace executor --unconfined` and "
        f"set tools.execution.base_url. {_about_local(entity)}"
    )


def seconds_allowed(ctx: Context, asked: float | None, default: float) -> float:
    """A call's time limit."""
    return min(asked or default, max(default, ctx.entity.section(ExecutionSettings).max_timeout))


class _Updating(asyncio.Lock):
    """Makes one actor's edits take turns."""

    busy = False

    async def close(self) -> None:
        pass


def _unconfined(entity: Declaration) -> bool:
    return entity.section(ExecutionSettings).allow_local and entity.deployment.mode != "cloud"


def _lack(entity: Declaration, secrets: Secrets, environ: Mapping[str, str]) -> str | None:
    settings = entity.section(ExecutionSettings)
    if settings.base_url:
        try:
            secrets.expand(settings.base_url)
            secrets.require(settings.token_env)
        except ConfigError as error:
            return f"tools.execution can't use its executor: {error}"
        return None
    if _unconfined(entity) or not isinstance(reason := find_bubblewrap(environ), str):
        return None
    return (
        f"There is nowhere to run commands or keep files: {reason}. Use a Linux machine with the bubblewrap "
        f"package, or start `populace executor` and set tools.execution.base_url. {_about_local(entity)}"
    )


def _about_local(entity: Declaration) -> str:
    if entity.deployment.mode == "cloud":
        return "tools.execution.allow_local does not count when deployment.mode is cloud."
    return "To use this machine unconfined, set tools.execution.allow_local: true."


def _terms(ctx: Context, settings: ExecutionSettings) -> CommandSettings:
    """Read as each command starts, so an unset variable does not stop the file tools."""
    if ctx.unasked:
        reach = Reach(settings.trusted.network, (), settings.trusted.memory_mb)
        return CommandSettings({}, reach, settings.max_output_bytes)
    env = {name: _expand(ctx, value) for name, value in settings.env.items()}
    mounts = [str(_path(ctx, ctx.entity.base_dir, mount)) for mount in settings.mounts]
    return CommandSettings(
        env, Reach(settings.network, mounts, settings.memory_mb), settings.max_output_bytes
    )


def _path(ctx: Context, start: Path, text: str) -> Path:
    text = _expand(ctx, text)
    if text.partition("/")[0] == "~":
        text = ctx.site.environ.get("HOME", "~") + text[1:]
    return Path(os.path.abspath(start / text))


def _expand(ctx: Context, text: str) -> str:
    try:
        return ctx.site.secrets.expand(text)
    except ConfigError as error:
        raise ToolError(f"tools.execution: {error}") from None
