"""Calls a tool with no model and no door."""

from entities.base.origin import OPERATOR, Origin
from entities.config.declaration import Declaration
from entities.tools.tool import Context


def context(site, *, tools=None, **declared):
    entity = Declaration(id="ada", name="Ada", merged={"tools": tools or {}}, **declared)
    return Context(site, entity, Origin(OPERATOR, "operator"), "entity/ada", 1)


async def call(tool, ctx, **arguments):
    return await tool.run(ctx, tool.parse(arguments))
