"""Whether the executor answers, for every family that runs something there."""

import aiohttp

from entities.capabilities.execution import client
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Declaration, Finding, Services
from entities.tools.family import family_names, load_family

SECONDS = 3
WORK_WITHOUT_IT = ("messaging", "notify", "pdf", "spatial")


async def check(site: Services, entity: Declaration, grants: list[str] | None) -> dict[str, Finding]:
    settings = entity.section(ExecutionSettings)
    if not settings.base_url or client.lacks(entity, site.secrets):
        return {}
    if not (trouble := await _trouble(site, settings)):
        return {}
    return {
        name: Finding("partly", f"What needs the workspace fails. {trouble}")
        if name in WORK_WITHOUT_IT
        else Finding("lacking", trouble)
        for name in family_names()
        if ExecutionSettings in load_family(name).sections
    }


async def _trouble(site: Services, settings: ExecutionSettings) -> str | None:
    """An empty request runs nothing, and is refused as such only once its token is accepted."""
    url = site.secrets.expand(settings.base_url or "").rstrip("/") + settings.rpc_path
    headers = {"Authorization": f"Bearer {site.secrets.require(settings.token_env)}"}
    timeout = aiohttp.ClientTimeout(total=SECONDS)
    try:
        async with aiohttp.request(
            "POST", url, json={}, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return "The executor at `tools.execution.base_url` does not answer."
    if status == 401:
        return f"The executor refuses the token in {settings.token_env}."
    return None if status == 400 else "What answers at `tools.execution.base_url` is not `populace executor`."
