"""The tools of a phase: a coding subset of the Entity's own, and the checkpoint."""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, Field

from entities.capabilities.goals import evidence, rows
from entities.capabilities.goals.record import Checkpoint, Claim, Goal, Step
from entities.interface import Arguments, Commit, Context, Refused, Tool, ToolError, Tx, tool
from entities.tools import selection
from entities.tools.family import ALWAYS, Slot, families_of
from entities.tools.toolbox import Toolbox, open_toolbox

CODING = frozenset({"files", "shell", "code", "lsp", "fetch_url", "search_web", "current_time", "spatial"})
CHECKPOINT = "code_task_checkpoint"
MAX_CITED = 50


class Report(Arguments):
    model_config = ConfigDict(str_strip_whitespace=True)

    status: Claim
    summary: str = Field(min_length=1, max_length=8000, description="All that is done and known so far.")
    next_steps: str = Field("", max_length=4000, description="For `continue`; for `blocked`, what is needed.")
    evidence: str | list[str] = Field("", description="For `complete`: evidence ids, such as `e3, e5`.")

    @property
    def ids(self) -> list[str]:
        text = self.evidence if isinstance(self.evidence, str) else " ".join(self.evidence)
        return list(dict.fromkeys(re.findall(r"\w+", text.lower())))


async def coding_toolbox(
    ctx: Context, grants: Collection[str], task_id: str, step: Step, digest: Callable[[], Awaitable[str]]
) -> Toolbox:
    box = await open_toolbox(ctx, [grant for grant in grants if CODING.issuperset(families_of(grant))])
    box.selection, box.prompts = None, [layer for layer in box.prompts if layer != selection.HINT]
    if step.kind != "work":
        box.slots = {
            name: _only_looking(slot) if _writes(slot) else slot
            for name, slot in box.slots.items()
            if slot.tool.harmless or not _writes(slot)
        }
    box.slots[CHECKPOINT] = Slot(_checkpoint(task_id, digest), ALWAYS, None)
    return box


def _writes(slot: Slot) -> bool:
    """The world's tools are safe to repeat even where they change it."""
    edits = slot.family == "spatial" or (slot.family == "files" and not slot.tool.repeatable)
    return edits and slot.tool.name not in evidence.WITNESSES


def _only_looking(slot: Slot) -> Slot:
    """A tool with many commands keeps those that change nothing, such as a render."""
    whole = slot.tool

    def gate(ctx: Context, arguments: Any) -> str | None:
        if not (whole.harmless and whole.harmless(arguments)):
            raise Refused("A verifier only looks. To change something, checkpoint `continue`.")
        return whole.gate(ctx, arguments) if whole.gate else None

    return replace(slot, tool=replace(whole, gate=gate))


def _checkpoint(task_id: str, digest: Callable[[], Awaitable[str]]) -> Tool[Report]:
    @tool(Report, repeatable=True)
    async def code_task_checkpoint(ctx: Context, report: Report) -> Commit:
        """Save this phase's outcome for the next one. Call it last, and then end_turn."""
        if report.status != "complete" and not report.next_steps:
            raise ToolError(f"`{report.status}` needs next_steps.")
        if len(report.ids) > MAX_CITED:
            raise ToolError(f"Cite {MAX_CITED} ids at most.")
        sources = await digest() if report.status == "complete" else None

        def save(tx: Tx) -> str:
            goal = rows.load(tx, ctx.entity.id, task_id)
            answer = _accept(tx, goal, report, sources)
            goal.summary, goal.next_steps = report.summary, report.next_steps
            goal.checkpoint = Checkpoint(status=report.status, evidence=report.ids, sources=sources)
            rows.save(tx, goal, ctx.site.clock())
            return f"{answer} Now call end_turn."

        return Commit(save)

    return code_task_checkpoint


def _accept(tx: Tx, goal: Goal, report: Report, sources: str | None) -> str:
    assert goal.step
    if sources is None:
        return "Saved."
    if goal.mode == "verify" and sources != goal.candidate_sources:
        goal.step.disturbed = True
        return "The sources changed during verification, so the goal goes back to work."
    evidence.require_proof(goal, {id: rows.receipt(tx, goal, id) for id in report.ids}, sources)
    return "Saved. A fresh phase will verify it." if goal.mode == "work" else "Saved."
