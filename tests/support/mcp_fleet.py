"""Declares Entities with MCP servers, and uses their tools with no model and no door."""

import json
import sys
from pathlib import Path

import psutil
import yaml

from entities.base.origin import OPERATOR, Origin
from entities.capabilities.mcp.connection import Connection
from entities.capabilities.mcp.tools.mcp import FAMILY
from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.store.declarations import granted, load_declaration
from entities.tools.tool import Context, Resources
from tests.support import mcp_server
from tests.support.programs import missing

INSTALLED = Path(__file__).parents[2] / ".cache" / "mcp"
LOOPBACK = {"network": {"allow_mcp": ["127.0.0.1"]}}


def installed(path):
    return str(INSTALLED / path) if (INSTALLED / path).exists() else missing(f"{path} (.ci/setup.d/mcp.sh)")


def scripted(**quirks):
    return {"command": sys.executable, "args": ["-S", mcp_server.__file__, json.dumps(quirks)]}


def processes_in(folder):
    """Every live process that runs in this folder, as a server and all that it starts do."""
    found = psutil.process_iter(["cwd", "status"])
    return [each for each in found if each.info["cwd"] == str(folder) and each.info["status"] != "zombie"]


class McpFleet:
    def __init__(self, site, folder):
        self.site, self.folder, self._resources = site, folder, {}
        site.fleet.kinds["mcp"] = Connection
        folder.mkdir()

    async def declare(self, defaults=LOOPBACK, **entities):
        for name, document in {"default": defaults, **entities}.items():
            text = document if isinstance(document, str) else yaml.safe_dump(document)
            (self.folder / f"{name}.yaml").write_text(text)
        await apply(self.site.store, load([self.folder], self.folder))

    async def share(self, **servers):
        """Ada is granted each of them."""
        await self.declare(
            LOOPBACK | {"mcp_servers": servers}, ada={"grants": [f"mcp:{name}" for name in servers]}
        )

    async def context(self, id="ada"):
        entity = await self.site.store.read(load_declaration, id)
        resources = self._resources.setdefault(id, Resources())
        return Context(self.site, entity, Origin(OPERATOR, "operator"), f"entity/{id}", 1, resources)

    async def offer(self, id="ada"):
        targets = [grant.removeprefix("mcp:") for grant in await self.site.store.read(granted, id)]
        return await FAMILY.offer(await self.context(id), targets)

    async def problems(self):
        """What the model is told of servers that are down."""
        return "\n".join(f"{title}: {text}" for title, text in (await self.offer()).notes.items() if text)

    async def tools(self, id="ada"):
        return {tool.name: tool for tool in (await self.offer(id)).tools}

    async def call(self, tool_name, /, *, by="ada", **arguments):
        tool = (await self.tools(by))[tool_name]
        return await tool.run(await self.context(by), tool.parse(arguments))

    async def json(self, tool_name, /, **arguments):
        result = await self.call(tool_name, **arguments)
        assert not result.is_error, result.content
        return json.loads(result.content)

    async def sleep(self):
        for resources in self._resources.values():
            await resources.close()
