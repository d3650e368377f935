"""The tools of a phase: a coding subset of the Entity's own, and the checkpoint."""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, Field

from entities.capabilities.goals import earlier, evidence, rows
from entities.capabilities.goals.record import Checkpoint, Claim, Goal, Step
from entities.capabilities.goals.sources import Sources
from entities.interface import Arguments, Commit, Context, Refused, Result, Tool, ToolError, Tx, tool
from entities.tools import selection
from entities.tools.family import ALWAYS, Slot, families_of
from entities.tools.toolbox import Toolbox, open_toolbox

CODING = frozenset(
    {"files", "shell", "code", "lsp", "fetch_url", "search_web", "current_time", "spatial", "skill", "mcp"}
)
KNOWING = ("memory", "knowledge")
"""A phase reads these, and writes to neither."""
CHECKPOINT = "code_task_checkpoint"
MAX_CITED = 50


class Report(Arguments):
    model_config = ConfigDict(str_strip_whitespace=True)

    status: Claim
    summary: str = Field(
        min_length=1, max_length=8000, description="What is done, and what was decided and why."
    )
    next_steps: str = Field("", max_length=4000, description="For `continue`; for `blocked`, what is needed.")
    evidence: str | list[str] = Field("", description="For `complete`: evidence ids, such as `e3, e5`.")

    @property
    def ids(self) -> list[str]:
        text = self.evidence if isinstance(self.evidence, str) else " ".join(self.evidence)
        return list(dict.fromkeys(re.findall(r"\w+", text.lower())))


def coding_grants(grants: Collection[str]) -> list[str]:
    return [grant for grant in grants if CODING.issuperset(families_of(grant))]


async def coding_toolbox(
    ctx: Context, grants: Collection[str], task_id: str, step: Step, sources: Sources
) -> Toolbox:
    box = await open_toolbox(ctx, coding_grants(grants))
    known = await open_toolbox(ctx, [grant for grant in grants if grant in KNOWING])
    box.notes |= known.notes
    if recall := known.slots.get("recall"):
        box.slots["recall"], box.families["memory"] = recall, known.families["memory"]
    if box.selection and box.selection.crowd:
        box.selection = replace(box.selection, heavy={})
    else:
        box.selection, box.prompts = None, [layer for layer in box.prompts if layer != selection.HINT]
    if step.kind == "verify" and (slot := box.slots.get("run_command")):
        box.slots["run_command"] = replace(slot, tool=earlier.with_option(slot.tool, sources))
    if step.kind != "work":
        box.slots = {
            name: _only_looking(slot) if _writes(slot) else slot
            for name, slot in box.slots.items()
            if slot.tool.harmless or not _writes(slot)
        }
    box.slots[CHECKPOINT] = Slot(_checkpoint(task_id, sources.digest), ALWAYS, None)
    return box


def _writes(slot: Slot) -> bool:
    """The world's tools are safe to repeat even where they change it."""
    edits = slot.family == "spatial" or (slot.family in ("files", "mcp") and not slot.tool.repeatable)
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
        """End this phase, and hand its outcome to the next."""
        if report.status != "complete" and not report.next_steps:
            raise ToolError(f"`{report.status}` needs next_steps.")
        if len(report.ids) > MAX_CITED:
            raise ToolError(f"Cite {MAX_CITED} ids at most.")
        sources = await digest() if report.status == "complete" else None

        def save(tx: Tx) -> Result:
            goal = rows.load(tx, ctx.entity.id, task_id)
            answer = _accept(tx, goal, report, sources)
            if (goal.mode, report.status) == ("verify", "continue"):
                goal.next_steps = f"The verifier refused the claim: {report.summary}\n{report.next_steps}"
            else:
                goal.summary, goal.next_steps = report.summary, report.next_steps
            goal.checkpoint = Checkpoint(status=report.status, evidence=report.ids, sources=sources)
            rows.save(tx, goal, ctx.site.clock())
            return Result(answer, ends_turn=True)

        return Commit(save)

    return code_task_checkpoint


def _accept(tx: Tx, goal: Goal, report: Report, sources: str | None) -> str:
    assert goal.step
    if sources is None:
        return "Saved."
    if goal.mode == "verify" and sources != goal.candidate_sources:
        goal.step.disturbed = True
        return "The sources changed during verification, so the goal goes back to work."
    try:
        evidence.require_proof(goal, {id: rows.receipt(tx, goal, id) for id in report.ids}, sources)
    except ToolError as error:
        citable = ", ".join(evidence.citable(goal, sources))
        raise ToolError(f"{error} Or cite only these: {citable}." if citable else str(error)) from None
    return "Saved. A fresh phase will verify it." if goal.mode == "work" else "Saved."
