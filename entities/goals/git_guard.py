"""Keeps a goal's commands off the person's branch and index. Like the deny-list, it stops mistakes only."""

import re

from entities.goals.record import Goal
from entities.tools.families.shell.words import simple_commands
from entities.tools.tool import Refused

_PUBLISH = r"push\w*|publish\w*|pull request|merge request|\bprs?\b"
_COMMIT = rf"commit\w*|{_PUBLISH}"
_ASKED_BY = {
    "push": _PUBLISH,
    **dict.fromkeys(("add", "commit", "rm", "mv"), rf"{_COMMIT}|stage\b|merge|rebase|cherry-pick"),
    **dict.fromkeys(("checkout", "switch"), rf"{_COMMIT}|branch|check ?out|clone"),
    **{name: name for name in ("stash", "merge", "rebase", "cherry-pick", "revert", "pull", "bisect")},
    **{name: f"git {name}" for name in ("reset", "restore", "clean", "am", "update-ref", "update-index")},
}
"""For each of git's commands that changes them, the words by which an objective asks for it."""
_FORBIDDING = re.compile(
    r"(\b(not|no|never|without|nothing|avoid|dont)\b|n['’]t\b).*?(?=[.;!?](\s|$)|\n|\bbut\b|$)"
)


def require_asked(goal: Goal, line: str) -> None:
    asked = "\n".join([goal.objective, goal.success_criteria, *goal.amendments]).casefold()
    wishes = _FORBIDDING.sub("", asked)
    for command in simple_commands(line):
        program, name, detail = [*command.words, "", ""][:3]
        if (
            program != "git"
            or name not in _ASKED_BY
            or (name, detail) in (("stash", "list"), ("stash", "show"))
        ):
            continue
        if not re.search(rf"\b({_ASKED_BY[name]}|git {name})", wishes):
            raise Refused(
                f"The command was not run: `git {name}` changes the person's branch, index or remote, and the "
                "goal does not ask for that. Edit the files instead, or checkpoint `blocked` and say why."
            )
