"""Keeps a goal's commands off the person's branch, index and remote. Like the deny-list, it stops mistakes only."""

import re
from typing import get_args

from entities.capabilities.execution.tools.shell.words import simple_commands
from entities.capabilities.goals.record import GitLevel
from entities.interface import Refused

_NEEDS: dict[str, GitLevel] = {
    "push": "push",
    **dict.fromkeys(("add", "commit", "rm", "mv", "checkout", "switch", "stash", "merge", "pull"), "commit"),
    **dict.fromkeys(("cherry-pick", "revert", "am", "bisect", "update-index"), "commit"),
}
_ONLY_LOOKS = re.compile(r"stash (list|show)|clean .*(-\w*n|--dry-run)\b")
_DISCARDS = re.compile(
    r"(reset|restore|clean|rebase|update-ref|filter-branch|filter-repo|replace|prune|checkout-index|read-tree)( |$)"
    r"|checkout (?!-b [^ ]+( [^ -][^ ]*)?$)"  # any other word may be a file, whose edits would go
    r"|stash (drop|clear)|reflog (expire|delete)|gc .*--prune|commit .*--amend|(merge|cherry-pick|revert|am) --abort"
    r"|(switch|rm|mv|worktree|submodule) (.* )?(-[a-z]*[fC]|--force|--discard-changes)"
    r"|(branch|tag) (.* )?(-[a-z]*[dDfMC]|--force|--delete)"
    r"|push (.* )?(-[a-z]*[fd]|--force|--delete|--mirror|--prune|[+:])"
)


_FOR_A_WORKER = "Edit the files instead, or checkpoint `blocked` and say why."
_FOR_A_VERIFIER = "To run a command on the sources as they were, call run_command with without_changes: true."


def reason_to_ask(allowed: GitLevel, line: str, *, verifying: bool = False) -> str | None:
    """Raises `Refused` for what the goal's `git` does not allow."""
    levels, reason = get_args(GitLevel), None
    instead = _FOR_A_VERIFIER if verifying else _FOR_A_WORKER
    for command in simple_commands(line):
        program, name = [*command.words, "", ""][:2]
        rest = " ".join(command.words[1:])
        if program != "git" or _ONLY_LOOKS.match(rest):
            continue
        discards = _DISCARDS.match(rest)
        needed = _NEEDS.get(name, "commit" if discards else "none")
        if verifying and needed != "none":
            raise Refused(
                f"The command was not run: a verifier changes nothing, and `git {name}` would. {instead}"
            )
        if levels.index(needed) > levels.index(allowed):
            raise Refused(
                f"The command was not run: `git {name}` changes the person's files, branch, index or remote, and "
                f"this goal has `git: {allowed}`. {instead}"
            )
        if discards:
            reason = f"`git {name}` can discard work or rewrite history"
    return reason
