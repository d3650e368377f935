"""Keeps a secret argument out of the log.

A call is recorded before it runs, and may wait a day for approval, so masking its secret would lose it.
It is encrypted instead, and only the tool opens it.
"""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from entities.base.messages import ToolCall
from entities.gates.redaction import MASK, Redactor
from entities.services.site import Services
from entities.services.vault import Vault

SECRET_ARGUMENTS = {"use_mac": "password", "read_pdf": "password", "jsonrpc": "auth_token"}
"""By the tool's name, so that it holds in the bridge, which loads no tools, and for a call that is refused."""

SEALED = re.compile(r"\[sealed (v\d+:[A-Za-z0-9+/=]+)\]")


async def seal(site: Services, entity: str, tool: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    name = SECRET_ARGUMENTS.get(tool, "")
    value = arguments.get(name) if name else None
    if value is None or (isinstance(value, str) and SEALED.fullmatch(value)):
        return arguments
    vault = await asyncio.to_thread(Vault.of, site)
    return {**arguments, name: f"[sealed {vault.seal(value, purpose_of(entity))}]"}


async def seal_call(site: Services, entity: str, call: ToolCall, redactor: Redactor) -> ToolCall:
    """The call as it may be recorded. The redactor learns the secret, which the reply's text may repeat."""
    if not (name := SECRET_ARGUMENTS.get(call.name)):
        return call
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):  # it will not run, so nothing is lost
        head, found, _ = call.arguments.partition(name)
        return replace(call, arguments=head + found + MASK) if found else call
    if (sealed := await seal(site, entity, call.name, arguments)) is arguments:
        return call
    redactor.add(str(arguments[name]))
    return replace(call, arguments=json.dumps(sealed, ensure_ascii=False))


async def unseal(site: Services, entity: str, text: str) -> Any:
    """The JSON value that was sealed. Text that was not sealed is returned as it is."""
    if not (sealed := SEALED.fullmatch(text)):
        return text
    return (await asyncio.to_thread(Vault.of, site)).open(sealed[1], purpose_of(entity))


def purpose_of(entity: str) -> str:
    return f"argument/{entity}"
