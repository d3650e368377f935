"""What a server can't see for itself: where its project starts, and what has changed on disk."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from entities.capabilities.execution.survey import GENERATED, Query
from entities.capabilities.lsp.document import Sources
from entities.capabilities.lsp.languages import Language, language_of
from entities.interface import ToolError

MAX_WATCHED_FILES = 50_000
MAX_MENTIONING_FILES = 40


@dataclass(frozen=True, slots=True)
class Snapshot:
    digests: Mapping[str, str]
    """Of the language's sources, in the whole workspace, since a project may import from beside it."""
    setup: Sequence[str]
    """Stands for the project's configuration and installed packages. A server reads those only as it starts."""
    python: str | None = None

    def changes(self, earlier: "Snapshot") -> dict[str, int]:
        """The protocol's `FileChangeType` for each path: 1 made, 2 changed, 3 removed."""
        old, new = earlier.digests, self.digests
        changed = {path: 2 if path in old else 1 for path, digest in new.items() if old.get(path) != digest}
        return changed | dict.fromkeys(old.keys() - new.keys(), 3)


async def project_of(sources: Sources, language: Language, path: str) -> str:
    """The nearest folder above the file that holds one of the language's markers, else the workspace."""
    for folder in list(PurePosixPath(path).parents)[:-1]:
        if not set(language.markers).isdisjoint(await _names(sources, str(folder))):
            return str(folder)
    return "."


async def snapshot(sources: Sources, language: Language, project: str) -> Snapshot:
    query = Query("digests", skip=_all_but(language, *language.markers), limit=MAX_WATCHED_FILES)
    digests = {
        found.path: found.text
        for found in (await sources.execution.survey(query)).found
        if language_of(found.path) is language or posixpath.basename(found.path) in language.markers
    }
    markers = [posixpath.normpath(f"{project}/{marker}") for marker in language.markers]
    setup = [digests.get(marker, "") for marker in markers]
    if language.name != "python":
        return Snapshot(digests, setup)
    venvs = [f"{folder}/.venv" for folder in (project, ".")]
    venv = next(iter([venv for venv in venvs if "pyvenv.cfg" in await _names(sources, venv)]), None)
    lib = f"{venv or '.local'}/lib"  # in the sandbox, pip installs under .local
    for version in await _names(sources, lib):
        setup += await _names(sources, f"{lib}/{version}/site-packages")
    setup = [name for name in setup if name != "__pycache__"]
    return Snapshot(digests, [*setup, venv or ""], venv and sources.absolute(f"{venv}/bin/python"))


async def mentioning(sources: Sources, language: Language, project: str, word: str) -> list[str]:
    regex = rf"(?<![\w$]){re.escape(word)}(?![\w$])"
    findings = await sources.execution.survey(Query("lines", project, None, regex, _all_but(language), 2000))
    paths = dict.fromkeys(found.path for found in findings.found)
    return [path for path in paths if language_of(path) is language][:MAX_MENTIONING_FILES]


def _all_but(language: Language, *names: str) -> list[str]:
    """Patterns that skip files of other suffixes. Letting folders back in would let generated ones in too."""
    kept = [*(f"*{suffix}" for suffix in language.ids), *names]
    return ["*.*", "!*.*/", *(f"!{pattern}" for pattern in kept), *GENERATED]


async def _names(sources: Sources, folder: str) -> list[str]:
    try:
        return sorted(entry.name for entry in await sources.execution.entries(folder))
    except ToolError:
        return []
