"""Finds, in the event log, the tool result that shows a task done."""

import re
from dataclasses import dataclass

from entities.base.events import decode
from entities.capabilities.projects.ledger import Entry, Ledger
from entities.interface import Origin, Replied, ToolError, ToolFinished, entity_actor
from entities.store import log
from entities.tools.family import ALWAYS, load_families

MAX_EVIDENCE_CHARS = 300
MAX_EVENTS_SEARCHED = 300
BOOKKEEPING = (ALWAYS, "projects", "ambient")
"""The families whose results show no work."""

_UNTRUSTED = re.compile(r"\A<untrusted>\n|\n</untrusted>\Z")
# A command that fails or is still running is no error to the tool runner. Its result says so before any of its output.
_NO_SUCCESS = re.compile(
    r'(Process \w+: )?(Exit code -?[1-9]|Still running)|\{[^{]{0,200}?"(exit_code": -?[1-9]|running": true|ok": false)'
    r"|(.{0,200}\n){0,10}?ok: false$(?!.)",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Call:
    seq: int
    tool: str
    arguments: str
    output: str
    succeeded: bool

    @property
    def quoted(self) -> str:
        return clip(f"{self.tool} {clip(self.arguments, 100)} -> {self.output}", MAX_EVIDENCE_CHARS)


def find(ledger: Ledger, task: Entry, origin: Origin, claim: str) -> Call:
    """A success in this conversation since the task began, that no other task rests on.

    `claim` is the model's word. It only picks among several.
    """
    calls = _calls(ledger, origin.conversation, task.since_seq)
    if calls and not calls[-1].succeeded:
        raise ToolError(
            f"{task.id} is not done: your last call, to {calls[-1].tool}, failed or is still running. "
            "Put that right, check the result with a tool, and then complete the task."
        )
    used = ledger.used_evidence(task.since_seq)
    if not (free := [call for call in calls if call.succeeded and call.seq not in used]):
        raise ToolError(
            f"{task.id} is not done: no tool result in this conversation shows it, and your word is not "
            "evidence. Do or check the work with a tool, wait for its result, and then complete the task."
        )
    words = _words(f"{claim} {task.title}")
    return max(free, key=lambda call: (len(words & _words(call.quoted)), call.seq))


def clip(text: str, limit: int) -> str:
    """On one line."""
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def _calls(ledger: Ledger, conversation: str, after: int) -> list[Call]:
    ignored = {tool.name for family in load_families(BOOKKEEPING).values() for tool in family.tools}
    actor, owner = entity_actor(ledger.entity), ledger.owner
    entries = log.read(
        ledger.tx,
        actor,
        after=after,
        limit=MAX_EVENTS_SEARCHED,
        owner=owner,
        conversation=conversation,
        newest=True,
    )
    arguments: dict[str, str] = {}
    calls = []
    for event in (decode(entry.body) for entry in entries if entry.type in ("assistant", "tool_result")):
        if isinstance(event, Replied):
            arguments = {call.id: call.arguments for call in event.calls}
        elif isinstance(event, ToolFinished) and event.tool not in ignored:
            output = _UNTRUSTED.sub("", event.text)
            succeeded = not event.is_error and not _NO_SUCCESS.match(output)
            calls.append(Call(event.seq, event.tool, arguments.get(event.call_id, ""), output, succeeded))
    return calls


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))
