from entities.capabilities.projects.wording import tasks_note
from entities.config.prompt import Prompt
from entities.interface import Context


async def instructions(ctx: Context) -> dict[str, str]:
    if ctx.entity.section(Prompt).include_tasks and any(tool.name == "manage_tasks" for tool in ctx.tools):
        return await ctx.site.store.read(tasks_note, ctx.entity, ctx.origin)
    return {}
