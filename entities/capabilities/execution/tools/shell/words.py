"""Finds the simple commands in a shell line. It reads what is written, and expands nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from entities.interface import Refused

MAX_DEPTH = 12
MAX_WORDS = 5000
"""Here-documents and quoted text count as one word at most."""

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "}")
_WRAPPERS = {
    "env": ("-u", "-C"),
    "sudo": ("-u", "-g"),
    "doas": ("-u",),
    "nice": ("-n",),
    "timeout": ("-s", "-k"),
    "xargs": ("-I", "-n", "-P", "-d", "-L"),
    **dict.fromkeys(("command", "exec", "nohup", "setsid", "stdbuf", "time", "busybox"), ()),
}
"""Programs that run their arguments, each with its options that take a value."""
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_DURATION = re.compile(r"[\d.]+[smhd]?")
_REDIRECTION = re.compile(r"\d?(<<<|<<-?|&?>>?[&|]?|<&?)(?!\()")
_PLAIN = re.compile(r"[^\s\\'\"`$;&|()<>]+|.", re.S)


@dataclass(slots=True)
class Simple:
    words: list[str] = field(default_factory=list)
    piped: bool = False
    """Its input is the output of the command before."""
    redirected: list[str] = field(default_factory=list)


def simple_commands(line: str, depth: int = 0) -> list[Simple]:
    """Every command in the line, with its program's folder left off. `nohup x` gives both `nohup x` and `x`."""
    scanner = _Scanner(line)
    scanner.scan(None, depth)
    found, words = [], 0
    for command in (inner for outer in scanner.found for inner in _unwrapped(outer, depth)):
        if (words := words + len(command.words) + len(command.redirected)) > MAX_WORDS:
            raise Refused(f"The command has over {MAX_WORDS:,} words, too many to check. Put it in a script.")
        found.append(command)
    return found


def _unwrapped(command: Simple, depth: int) -> Iterator[Simple]:
    _check(depth)
    words = command.words
    start = next((n for n, w in enumerate(words) if w not in _KEYWORDS and not _ASSIGNMENT.match(w)), None)
    if start is None:
        if command.redirected:
            yield Simple([""], command.piped, command.redirected)
        return
    program, rest = words[start].rpartition("/")[2], words[start + 1 :]
    if program == "git":
        rest = _past_options(rest, _GIT_OPTIONS_WITH_VALUE) or rest
    yield Simple([program, *rest], command.piped, command.redirected)
    if program in _WRAPPERS and not (program == "command" and rest[:1] in (["-v"], ["-V"])):
        yield from _unwrapped(Simple(_past_options(rest, _WRAPPERS[program]), command.piped), depth + 1)
    elif program == "find" and (at := next((n + 1 for n, w in enumerate(rest) if w.startswith("-exec")), 0)):
        yield from _unwrapped(Simple(rest[at:]), depth + 1)
    elif program == "eval":
        yield from simple_commands(" ".join(rest), depth + 1)
    elif program in _SHELLS and any(re.fullmatch("-[a-z]*c[a-z]*", word) for word in rest):
        yield from simple_commands("".join(_past_options(rest, ("-o", "-eo", "-euo"))[:1]), depth + 1)


def _past_options(words: list[str], with_value: tuple[str, ...]) -> list[str]:
    at = 0
    while at < len(words) and (words[at].startswith("-") or _DURATION.fullmatch(words[at])):
        at += 2 if words[at] in with_value else 1
    return words[at:]


def _check(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Refused(f"The command nests more than {MAX_DEPTH} deep, too deep to check. Simplify it.")


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self.found: list[Simple] = []

    def scan(self, closer: str | None, depth: int) -> None:
        """Read commands up to the closing bracket or backtick."""
        _check(depth)
        command = self._begin(piped=False)
        documents: list[tuple[str, Simple]] = []
        while self._at < len(self._text) and not (closer and self._take(closer)):
            if self._take("\\\n") or self._take(" ") or self._take("\t"):
                continue
            if self._text[self._at] == "#":
                self._rest_of_line()
            elif redirection := _REDIRECTION.match(self._text, self._at):
                self._at = redirection.end()
                while self._take(" "):
                    pass
                target = self._word(closer, depth)
                if redirection[1] in ("<<", "<<-"):
                    documents.append((target, command))
                else:
                    command.redirected.append(target)
            elif self._take("\n"):
                while documents:
                    self._document(*documents.pop(0), depth)
                command = self._begin(piped=False) if command.words else command
            elif self._take("(") or self._take("<(") or self._take(">("):
                self.scan(")", depth + 1)
                command = self._begin(piped=False)
            elif self._take("||") or self._take(";") or self._take("&") or self._take(")"):
                command = self._begin(piped=False)
            elif self._take("|&") or self._take("|"):
                command = self._begin(piped=True)
            elif self._text[self._at].isspace():
                self._at += 1
            else:
                command.words.append(self._word(closer, depth))

    def _word(self, closer: str | None, depth: int) -> str:
        word, quoted = [], False
        while self._at < len(self._text):
            char = self._text[self._at]
            if not quoted and (char.isspace() or char in ";&|()<>" or char == closer):
                break
            if self._take("\\"):
                word.append(self._text[self._at : self._at + 1].strip("\n"))
                self._at += 1
            elif self._take('"'):
                quoted = not quoted
            elif not quoted and (self._take("'") or self._take("$'")):
                word.append(self._up_to("'"))
                self._at += 1
            elif self._take("$(("):
                word.append("$(())")
                self._up_to("))")
                self._at += 2
            elif self._take("$(") or self._take("`"):
                word.append("$()")
                self.scan("`" if char == "`" else ")", depth + 1)
            elif plain := _PLAIN.match(self._text, self._at):
                word.append(plain[0])
                self._at = plain.end()
        return "".join(word)

    def _document(self, end: str, reader: Simple, depth: int) -> None:
        """A here-document is data, unless a shell reads it."""
        lines = []
        while self._at < len(self._text) and (line := self._rest_of_line()).strip() != end:
            lines.append(line)
            self._at += 1
        if any(word.rpartition("/")[2] in _SHELLS for word in reader.words):
            script = _Scanner("\n".join(lines))
            script.scan(None, depth + 1)
            self.found += script.found

    def _begin(self, piped: bool) -> Simple:
        self.found.append(Simple(piped=piped))
        return self.found[-1]

    def _rest_of_line(self) -> str:
        return self._up_to("\n")

    def _up_to(self, mark: str) -> str:
        start, end = self._at, self._text.find(mark, self._at)
        self._at = len(self._text) if end < 0 else end
        return self._text[start : self._at]

    def _take(self, token: str) -> bool:
        if found := self._text.startswith(token, self._at):
            self._at += len(token)
        return found
