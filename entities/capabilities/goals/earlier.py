"""Runs a verifier's command on a temporary copy of the sources as they were when the goal began."""

import asyncio
import tarfile
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import replace
from io import BytesIO
from typing import Any

from pydantic import Field

from entities.capabilities.execution.client import execution, seconds_allowed
from entities.capabilities.execution.interface import Command, shell
from entities.capabilities.execution.subfolder import IMPORT_FROM_HERE
from entities.capabilities.execution.tools.shell import ShellSettings, TimedLine
from entities.capabilities.goals.evidence import WITHOUT_CHANGES, is_test
from entities.capabilities.goals.sources import Sources
from entities.interface import Answer, Commit, Context, Result, Tool, cap, tool

_SCRIPT = """set -e
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
trap 'exit 143' TERM
mkdir "$top/old" "$top/copy"
base64 -d | tar -xf - -C "$top"
tar -cf - --null -T "$top/copied" | tar -xf - -C "$top/copy"
(cd "$top/old" && find . -type f -exec sh -c 'for file; do
  mkdir -p "$0/${file%/*}"; [ ! -L "$0/$file" ] || rm "$0/$file"; cat "$file" > "$0/$file"; done' "$top/copy" {} +)
for shared in .venv node_modules */.venv */node_modules; do
  [ ! -d "$shared" ] || ln -s "$PWD/$shared" "$top/copy/$shared" 2>/dev/null || :
done
cd "$top/copy"
"""


class VerifiersLine(TimedLine):
    without_changes: bool = Field(
        False, description="Run it on a copy with the goal's changes undone, except those to tests."
    )


def with_option(run_command: Tool[Any], sources: Sources) -> Tool[Any]:
    """The same tool, under the same name, so that its gates and approvals hold."""

    async def run(ctx: Context, line: VerifiersLine) -> Answer | Commit:
        return await (
            _run_earlier(ctx, line, sources) if line.without_changes else run_command.run(ctx, line)
        )

    wider = tool(VerifiersLine)(run)
    spec = replace(run_command.spec, parameters=wider.spec.parameters)
    return replace(run_command, spec=spec, parse=wider.parse, run=run)


async def _run_earlier(ctx: Context, line: VerifiersLine, sources: Sources) -> Result:
    files, changed = await sources.originals()
    undone = {path: old for path, old in changed.items() if not is_test(path)}
    added = {path for path, old in undone.items() if old.digest is None}
    restored = {path: old.text for path, old in undone.items() if old.text is not None and path not in added}
    archive = await asyncio.to_thread(_archive, files.keys() - added, restored)
    workspace = execution(ctx)
    command = line.command.replace(await workspace.root(), "$COPY")
    argv = ["/bin/sh", "-c", _SCRIPT + IMPORT_FROM_HERE + '"$@"', "sh", *shell(f"COPY=$PWD; {command}")]
    seconds = seconds_allowed(ctx, line.timeout, ctx.entity.section(ShellSettings).timeout)
    result = (await workspace.run(Command(argv, seconds, stdin=archive))).result()
    note = (
        f"This ran on a copy. Undone in it: {cap(', '.join(sorted({*added, *restored})), 500) or 'nothing'}."
    )
    if kept := sorted(changed.keys() - added - restored.keys()):
        note += f" Left as they now are: {cap(', '.join(kept), 500)}."
    return replace(result, content=f"{note}\n{result.content}", facts={**result.facts, WITHOUT_CHANGES: True})


def _archive(copied: Iterable[str], restored: Mapping[str, str]) -> str:
    members = {f"old/{path}": text for path, text in restored.items()}
    members["copied"] = "".join(f"./{path}\0" for path in copied)
    with tarfile.open(fileobj=(packed := BytesIO()), mode="w") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := text.encode())
            archive.addfile(member, BytesIO(data))
    return b64encode(packed.getvalue()).decode()
