"""What a phase is told of the place that it works in: the repository's rules, its files and git's status."""

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

from entities.capabilities.execution.client import execution, has_network
from entities.capabilities.execution.interface import Command, shell
from entities.capabilities.goals.sources import Original
from entities.interface import Context, ToolError, cap
from entities.services.history import BYTES_PER_TOKEN

TITLE = "Your working folder, as this phase began"
RULE_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_RULE_FILES = 100
MAX_RULE_CHARS = 32_768
RULES_SHARE = 0.15
"""Of the context, at most."""
TREE_ENTRIES = 60
GIT_SECONDS = 20
GIT_STATUS = """for top in . *; do
  [ -e "$top/.git" ] || continue
  echo "git status in $top:"
  git -C "./$top" -c core.fsmonitor=false --no-optional-locks status --short --branch 2>&1 | head -n 20
done
for found in .venv/bin/python */.venv/bin/python; do [ -x "$found" ] && echo "The project's Python: $found"; done"""


async def rules(ctx: Context, paths: Collection[str], originals: Mapping[str, Original]) -> str:
    """The outermost come first. Those that don't fit are named. A file's original stands in its place."""
    found = {*RULE_FILES, *(path for path in (*paths, *originals) if posixpath.basename(path) in RULE_FILES)}
    room = min(MAX_RULE_CHARS, int(RULES_SHARE * BYTES_PER_TOKEN * ctx.entity.cognition.max_context_tokens))
    shown: dict[tuple[str, str], str] = {}
    unread = []
    for path in sorted(found, key=lambda path: (path.count("/"), path))[:MAX_RULE_FILES]:
        with suppress(ToolError):
            if path not in originals or (text := originals[path].text) is None:
                text = (await execution(ctx).read(path)).decode("utf-8", "replace")
            text = ctx.redactor(text.removeprefix("\ufeff")).strip()
            if not text or (key := (posixpath.dirname(path), text)) in shown:
                continue
            if len(text) > room:
                unread.append(path)
            if room:
                shown[key] = f"## {path}\n\n{text[:room]}"
            room = max(room - len(text), 0)
    if not shown:
        return ""
    heading = (
        "The repository's own rules follow. Each holds for its folder and all below it, and a deeper one wins. "
        "Work that breaks one is not complete."
    )
    rest = [f"These did not fit whole. Read each before you work in its folder: {', '.join(unread)}"]
    return "\n\n".join([heading, *shown.values(), *(rest if unread else [])])


async def describe(ctx: Context, paths: Collection[str], *, may_run_git: bool) -> str:
    workspace = execution(ctx)
    network = "a network" if has_network(ctx) else "no network"
    parts = [f"{await workspace.root()}. Every command starts there, and has {network}.", tree(paths)]
    if may_run_git:
        with suppress(ToolError):
            parts.append(
                cap((await workspace.run(Command(shell(GIT_STATUS), GIT_SECONDS))).stdout.strip(), 2000)
            )
    return "\n".join(filter(None, parts))


def tree(paths: Collection[str]) -> str:
    """To the greatest depth that fits. A deeper folder is shown with its number of files."""
    entries = Counter[str]()
    for depth in range(1, 7):
        split = (path.split("/") for path in paths)
        deeper = Counter("/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in split)
        if entries and len(deeper) > TREE_ENTRIES:
            break
        entries = deeper
    lines = [
        f"{name} ({count} files)" if name[-1] == "/" else name for name, count in sorted(entries.items())
    ]
    more = [f"and {len(lines) - TREE_ENTRIES} more"] if len(lines) > TREE_ENTRIES else []
    return "\n".join(["Files:", *lines[:TREE_ENTRIES], *more]) if lines else "It is empty."
