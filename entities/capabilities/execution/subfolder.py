"""One folder of a workspace, used as if it were the whole. Like a change of directory, it confines nothing."""

import posixpath
from dataclasses import replace
from pathlib import PurePosixPath

from entities.capabilities.execution.interface import Command, Execution, Process
from entities.capabilities.execution.survey import Findings, Query
from entities.capabilities.execution.workspace import Chunk, Entry
from entities.interface import Refused

IMPORT_FROM_HERE = """for path in "$PWD"/*/src "$PWD/src" "$PWD"; do
  [ ! -d "$path" ] || export PYTHONPATH="$path${PYTHONPATH:+:$PYTHONPATH}"
done
"""
"""For a shell in a copy of a project, where an editable install would import the original."""
_START = f'cd "$0" || exit\n{IMPORT_FROM_HERE}exec "$@"'


class Subfolder(Execution):
    def __init__(self, whole: Execution, folder: str) -> None:
        super().__init__(whole._updating)
        self._whole, self._folder = whole, folder

    async def root(self) -> str:
        return posixpath.join(await self._whole.root(), self._folder)

    async def start(self, command: Command) -> Process:
        if not (command.isolated or command.desktop):
            command = replace(command, argv=["/bin/sh", "-c", _START, self._folder, *command.argv])
        return await self._whole.start(command)

    async def read_chunk(self, path: str, offset: int, limit: int) -> Chunk | None:
        return await self._whole.read_chunk(await self._inside(path), offset, limit)

    async def write(self, path: str, data: bytes | None, expect: str | None = None) -> bool:
        return await self._whole.write(await self._inside(path), data, expect)

    async def append(self, path: str, data: bytes) -> None:
        await self._whole.append(await self._inside(path), data)

    async def entries(self, path: str) -> list[Entry]:
        return await self._whole.entries(await self._inside(path))

    async def survey(self, query: Query) -> Findings:
        findings = await self._whole.survey(replace(query, path=await self._inside(query.path)))
        found = [replace(one, path=one.path.removeprefix(f"{self._folder}/")) for one in findings.found]
        return replace(findings, found=found)

    async def _inside(self, path: str) -> str:
        top = await self.root() if path.startswith("/") else self._folder
        if not PurePosixPath(posixpath.normpath(joined := posixpath.join(top, path))).is_relative_to(top):
            raise Refused(f"{path} is outside the working folder.")
        return joined
