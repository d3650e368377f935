"""Picks where an Entity's commands run: the executor, this machine unconfined, or the sandbox."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from entities.base import attachments
from entities.capabilities.execution.bubblewrap import ATTACHMENTS, Reach, find_bubblewrap
from entities.capabilities.execution.interface import Execution
from entities.capabilities.execution.local import CommandSettings, LocalExecution, Machine, fleet_paths
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import ConfigError, Context, Declaration, Offer, Secrets, ToolError, to_json


def execution(ctx: Context) -> Execution:
    """The Entity's workspace and processes. Raises `ToolError`, saying what to set, if it can have none."""
    settings = ctx.entity.section(ExecutionSettings)
    if lack := _lack(ctx.entity, ctx.site.secrets, ctx.site.environ):
        raise ToolError(lack)
    updating = ctx.resources.get(_Updating, _Updating)
    terms = partial(_terms, ctx, settings)
    if settings.base_url:
        from entities.capabilities.execution.remote import ExecutorClient, Remote

        token = ctx.site.secrets.require(settings.token_env)
        ctx.redactor.add(token)
        url = ctx.site.secrets.expand(settings.base_url).rstrip("/") + settings.rpc_path
        fleet = ctx.site.home.read("fleet") or ""
        line = ExecutorClient(
            url, token, settings.timeout, fleet, ctx.entity.id, ctx.actor, ctx.epoch, ctx.call_key
        )
        return Remote(line, terms, updating)
    private = fleet_paths(ctx.site.home, ctx.entity.base_dir, ctx.site.environ)
    start = ctx.folder if ctx.entity.base_dir.is_relative_to(ctx.site.home.deployed) else ctx.entity.base_dir
    folder = _path(ctx, start, settings.workspace_dir) if settings.workspace_dir else ctx.folder / "workspace"
    return LocalExecution(
        Machine(ctx.site.environ, not _unconfined(ctx.entity), private, _attached(ctx)),
        folder,
        terms,
        updating,
    )


async def offer(ctx: Context, targets: Sequence[str]) -> Offer:
    """For `Family.offer`: where files and commands are."""
    settings = ctx.entity.section(ExecutionSettings)
    prompt = "You have a workspace folder. Paths and commands start there, so use relative paths."
    if not (settings.base_url or _unconfined(ctx.entity) or settings.network):
        prompt += " Commands have no network."
    attached = {} if settings.base_url else _attached(ctx)
    places = (
        str(file) if _unconfined(ctx.entity) else f"{ATTACHMENTS}/{name}" for name, file in attached.items()
    )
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
