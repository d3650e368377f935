"""The deny-list. It stops mistakes; what stops a determined command is the sandbox."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from entities.capabilities.execution.tools.shell.words import Simple, simple_commands

DENY = [
    *("sudo", "su", "doas", "mkfs", "shutdown", "reboot", "halt", "poweroff", "chmod 777", ":(){ :|:& };:"),
    *("rm -r /", "rm -r /[*]", "rm -r ~", "rm -r ~/[*]", "rm -r $HOME", "rm -r $HOME/[*]"),
    *(f"dd of=/dev/{disk}*" for disk in ("sd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk")),
    *(f"{fetcher} | {shell}" for fetcher in ("curl", "wget") for shell in ("sh", "bash", "zsh")),
    *("/etc/shadow", "/etc/sudoers", "*.ssh/id_*", "*.aws/credentials"),
]

_ONLY_TEXT = ("echo", "printf", "grep", "rg", "git", "sed")
"""Their arguments often quote a command without running it."""
_LONG_FLAGS = {"--recursive": "-r", "--force": "-f"}


def broken_rule(line: str, rules: Iterable[str]) -> str | None:
    commands = [_normal(command) for command in simple_commands(line)]
    return next((rule for rule in rules if rule.strip() and _breaks(commands, rule)), None)


def _breaks(commands: Sequence[Simple], rule: str) -> bool:
    words = rule.casefold().split()
    if len(words) == 1 and "/" in rule:  # a path: as an argument, a redirection or the program
        path = words[0].rstrip("/")
        touched = (word for command in commands for word in (*command.words[1:], *command.redirected))
        return any(_fits(word, path) or _fits(word, f"{path}/*") for word in touched) or any(
            command.words[0] == path.rpartition("/")[2] for command in commands
        )
    if len(words) > 1:  # a phrase such as DROP TABLE, inside one argument
        phrase = re.compile(r"(?<![\w-])" + r"\s+".join(map(re.escape, words)) + r"(?![\w./-])")
        texts = (word for command in commands if command.words[0] not in _ONLY_TEXT for word in command.words)
        if any(phrase.search(text) for text in texts):
            return True
    wanted = [_normal(command) for command in simple_commands(rule)]
    remaining = iter(commands)
    return bool(wanted) and all(any(_matches(command, part) for command in remaining) for part in wanted)


def _matches(command: Simple, rule: Simple) -> bool:
    """The same program, with at least the rule's arguments, in any order."""
    program, *arguments = command.words
    return (
        (_fits(program, rule.words[0] or "*") or program.partition(".")[0] == rule.words[0] == "mkfs")
        and (command.piped or not rule.piped)
        and all(any(_fits(argument, wanted) for argument in arguments) for wanted in rule.words[1:])
        and all(any(_fits(target, wanted) for target in command.redirected) for wanted in rule.redirected)
    )


def _fits(word: str, pattern: str) -> bool:
    return word == pattern or fnmatchcase(word, pattern)


def _normal(command: Simple) -> Simple:
    """One spelling for `-rf`, `-fR` and `--recursive -f`, and for `~/` and `~`."""
    words: list[str] = []
    for word in command.words:
        word = _LONG_FLAGS.get(word, word).replace("${HOME}", "$HOME").casefold()
        if words and re.fullmatch("-[a-z]{2,4}", word):
            words += [f"-{letter}" for letter in word[1:]]
        else:
            words.append(word.rstrip("/") or word[:1])
    return Simple(words, command.piped, [target.casefold() for target in command.redirected])
