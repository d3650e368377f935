"""The tools of one turn: those whose family is both enabled and granted."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from entities.config.declaration import Declaration
from entities.tools.family import ALWAYS, Family, Offer, Slot, families_of, load_families
from entities.tools.selection import HINT, ToolSelection, plan
from entities.tools.tool import Context, Tool


@dataclass(slots=True)
class Toolbox:
    slots: dict[str, Slot] = field(default_factory=dict)
    families: dict[str, Family] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    selection: ToolSelection | None = None
    doubt: str | None = None

    def select(self, entity: Declaration) -> ToolSelection | None:
        return plan(entity, self.slots, self.families)

    def add(self, slots: Mapping[str, Slot], entity: Declaration) -> None:
        """They take the place of any with the same names."""
        if slots:
            self.slots |= slots
            self.selection = self.select(entity)

    def tools(self, grants: Collection[str]) -> list[Tool[Any]]:
        """Those that these grants, which may have changed since the turn began, still allow."""
        return [slot.tool for slot in self.slots.values() if slot.is_granted(grants)]


def granted_families(entity: Declaration, grants: Collection[str]) -> dict[str, Family]:
    """Those that are also enabled. Their order depends on the grants alone, so providers' caches stay warm."""
    names = dict.fromkeys([ALWAYS, *(name for grant in sorted(grants) for name in families_of(grant))])
    return {name: family for name, family in load_families(names).items() if family.enabled(entity)}


async def open_toolbox(ctx: Context, grants: Collection[str]) -> Toolbox:
    targets: defaultdict[str, list[str]] = defaultdict(list)
    for name, _, target in (grant.partition(":") for grant in sorted(grants) if ":" in grant):
        targets[name].append(target)
    box = Toolbox(families=granted_families(ctx.entity, grants))
    asking = {name: family.offer(ctx, targets[name]) for name, family in box.families.items() if family.offer}
    offers = dict(zip(asking, await asyncio.gather(*asking.values()), strict=True))

    for name, family in sorted(box.families.items(), key=lambda pair: pair[1].changing):
        offer = offers.get(name, Offer())
        for tool in (*family.tools, *offer.tools):
            box.slots.setdefault(tool.name, Slot(tool, name, (offer.grants or {}).get(tool.name)))
        box.notes |= offer.notes
        box.doubt = box.doubt or offer.doubt
        if offer.prompt and offer.prompt not in box.prompts:
            box.prompts.append(offer.prompt)
    box.selection = box.select(ctx.entity)
    if box.selection:
        box.prompts.append(HINT)
    return box


async def renew(ctx: Context, box: Toolbox) -> Toolbox:
    """The box with what its `changing` families now offer, or the same box if it has none."""
    for name, family in box.families.items():
        if family.changing and family.offer:
            slots = {key: slot for key, slot in box.slots.items() if slot.family != name}
            for tool in (*family.tools, *(await family.offer(ctx, ())).tools):
                slots.setdefault(tool.name, Slot(tool, name, None))
            box = replace(box, slots=slots)
            box.selection = box.select(ctx.entity)
    return box
