"""The workspace that a person has to themselves."""

from collections.abc import Sequence
from pathlib import Path

from entities.capabilities.execution.client import erase_workspace
from entities.capabilities.execution.personal import personal_workspace
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Selection, Services, Tx, load_declaration
from entities.store.declarations import mentioning


def erase(tx: Tx, it: Selection) -> None:
    for id in it.everything_of:
        it.remove(personal_workspace(it.folder, id))


async def erase_elsewhere(site: Services, ids: Sequence[str], only: str | None) -> None:
    """Nothing here says which executors have one, so each is asked."""
    for name in await site.store.read(mentioning, [only] if only else None, '"execution":'):
        entity = await site.store.read(load_declaration, name)
        if entity and entity.section(ExecutionSettings).base_url:
            for id in ids:
                await erase_workspace(site, entity, id)


def export(tx: Tx, it: Selection) -> dict[str, Path]:
    return {f"workspaces/{path.name}": path for path in (personal_workspace(it.folder, id) for id in it.ids)}
