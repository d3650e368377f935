"""What a tool's result proves, whether it tells anything new, and whether two blockers are one."""

import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from entities.capabilities.goals.record import Goal, Receipt
from entities.interface import Result, ToolError

RUNNERS = ("run_command", "execute_python", "execute_javascript", "check_process")
WITNESSES = (*RUNNERS, "read_file", "ar_request_capture", "ar_inspect_surface")
"""The tools whose success is evidence. Writing something proves nothing about it."""
_IDLE = ("current_time", "search_tools", "describe_tool", "manage_messages", "recall")
WITHOUT_CHANGES = "without_changes"
"""The argument with which a verifier runs a command on the sources as they were."""
_SAME_BLOCKER_SHARE = 0.5

_VOLATILE = re.compile(
    r"""
      \d{4}[-/]\d\d[-/]\d\d T? | \d\d?/\d\d?/\d{2,4} | \d{8}[-_T]\d{4,6}
    | \d\d?:\d\d (:\d\d ([.,]\d+)?)? (\ ?[AP]M)?
    | (\b\d\d?\ )? \b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\b (\ +\d\d?\b)?
    | \b(Mon|Tues?|Wed(nes)?|Thu(rs)?|Fri|Sat(ur)?|Sun)(day)?\b
    | \b(\d+[hm])* \d+(\.\d+)?\ ?([nuµm]?s|secs?|(milli)?seconds?|min(ute)?s?)\b
    | \b\d{9,}(\.\d+)? | \b\d+\.\d{5,} | \b0x[0-9a-f]{6,} | \bbg_[0-9a-f]+
    | \bpytest-\d+ | /tmp/tmp[\w.]+ | \b(?i:pid|duration_ms)\W{1,3}[\d.]+
    """,
    re.VERBOSE,
)
_FILLER = """
    the and for from with that this not can cannot but are was were has have had will would must should you
    your our their its still again yet until before after without because there any some please need needs
    needed require required requires wait waiting await awaiting missing lack blocked blocker user operator
    someone person ask provide provided supply give get set continue proceed
"""


def exit_code(result: Result) -> int | None:
    code = _fields(result).get("exit_code")
    return code if isinstance(code, int) else None


def succeeded(result: Result) -> bool:
    fields = _fields(result)
    failed = result.is_error or fields.get("error") or fields.get("ok") is False
    return not (failed or fields.get("running") or exit_code(result))


def is_witness(tool: str, arguments: str, result: Result) -> bool:
    if result.facts.get(WITHOUT_CHANGES):
        return False
    if tool.startswith("ar_"):
        given = _parsed(arguments)
        asked = [given.get("action"), given.get("command")] if isinstance(given, dict) else []
        if any(word in asked for word in ("inspect", "observe", "status")):
            return True
    return tool in WITNESSES or bool(result.images)


def command_of(tool: str, arguments: str) -> str:
    given = _parsed(arguments)
    if not (isinstance(given, dict) and "command" in given):
        return f"{tool} {arguments}"
    return "Without the changes: " * bool(given.get(WITHOUT_CHANGES)) + str(given["command"])


def signature(tool: str, arguments: str, result: Result) -> str | None:
    """Equal for two calls that differ only in times, durations and the like. None if no call of it is progress."""
    if tool in _IDLE:
        return None
    texts = [str(value) for value in _fields(result).values()] or [str(result.content)]
    output = [_VOLATILE.sub("~", text).split() for text in texts]
    parts = [tool, _VOLATILE.sub("~", json.dumps(_parsed(arguments), sort_keys=True)), output]
    return sha256(json.dumps([parts, [image.data for image in result.images]]).encode()).hexdigest()[:32]


def same_blocker(one: str, other: str) -> bool:
    """Whether half of the shorter one's telling words are in the other."""
    ones, others = _stems(one), _stems(other)
    if not (ones and others):
        return one.casefold().split() == other.casefold().split()
    return len(ones & others) >= _SAME_BLOCKER_SHARE * min(len(ones), len(others))


def require_proof(goal: Goal, cited: Mapping[str, Receipt | None], sources: str) -> None:
    """Raise `ToolError` unless these receipts show the workspace as it now is."""
    if not cited:
        raise ToolError("`complete` needs evidence: run the tests or read the result, and cite ids like e3.")
    for id, receipt in cited.items():
        if receipt is None:
            raise ToolError(
                f"There is no receipt {id[:40]!r}. Cite the ids that your tool results begin with."
            )
        if not receipt.evidence:
            why = "it proves nothing about the result" if receipt.success else "it did not succeed"
            raise ToolError(f"{id} ({receipt.tool}) is not evidence: {why}. Run a check that passes.")
        if receipt.sources != sources:
            raise ToolError(
                f"{id} is from before the last change to the workspace or the world. Run it again."
            )
    own = [found for found in cited.values() if found and found.phase == goal.phase and not found.by_populace]
    if goal.mode == "verify" and not own:
        raise ToolError("Verification needs evidence of its own. Inspect the workspace now, and cite that.")


def is_test(path: str) -> bool:
    return bool(re.search(r"(^|[/_.-])(tests?|specs?|conftest)([/_.-]|$)", path))


def altered_checks(goal: Goal) -> list[str]:
    """The tests, and the files that `check_command` names, which have lost or changed a line."""
    named = {posixpath.basename(word) for word in re.findall(r"[\w./-]+", goal.check_command or "")}
    return [
        file.path
        for file in goal.changes.files
        if (file.kind == "deleted" or file.removed)
        and (is_test(file.path) or posixpath.basename(file.path) in named)
    ]


def citable(goal: Goal, sources: str) -> list[str]:
    """The ids of the latest receipts that `require_proof` would take."""
    own = [one for one in goal.receipts if one.phase == goal.phase and not one.by_populace]
    return [
        one.id for one in (own if goal.mode == "verify" else goal.receipts) if one.as_of(sources).evidence
    ][-5:]


def _fields(result: Result) -> Mapping[str, Any]:
    return result.facts if isinstance(result.content, str) else result.content


def _parsed(arguments: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(arguments)
    return arguments


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"[^\W_]{3,}|\d+", text.casefold())) - set(_FILLER.split())
    return {word.removesuffix("s")[:6] for word in words}
