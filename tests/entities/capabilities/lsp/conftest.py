import sys
from pathlib import Path

import pytest

from entities.capabilities.lsp.tools.lsp import lsp
from tests.support.programs import missing
from tests.support.workbench import workbench

CACHE = Path(__file__).parents[4] / ".cache" / "lsp"
PROGRAMS = {
    "typescript": CACHE / "node_modules/.bin/typescript-language-server",
    "c": Path("/usr/bin/clangd"),
}


class Desk:
    """A workspace, and the `lsp` tool called directly."""

    def __init__(self, bench):
        self.bench = bench

    def write(self, files):
        for name, text in files.items():
            path = self.bench.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())

    def set(self, **settings):
        merged = self.bench.ctx.entity.merged
        self.bench.declare(merged={**merged, "lsp": {**merged.get("lsp", {}), **settings}})

    def install(self, language):
        """Put the server on the commands' PATH, as a user would."""
        program = PROGRAMS[language]
        if not program.exists():
            missing(f"{program.name} (.ci/setup.d/lsp.sh)")
        self.bench.set(mounts=[str(CACHE)], env={"PATH": f"{program.parent}:/usr/local/bin:/usr/bin:/bin"})

    def script(self, source):
        """Have this Python program stand as the Python server."""
        self.set(servers={"python": [sys.executable, "-c", source]})

    async def ask(self, action, file_path=None, line=None, character=None, **more):
        given = {"action": action, "file_path": file_path, "line": line, "character": character, **more}
        return await lsp.run(self.bench.ctx, lsp.parse(given))


@pytest.fixture
async def bench(request, site, tmp_path):
    async with workbench(site, tmp_path / "a b é", getattr(request, "param", "local")) as bench:
        yield bench


@pytest.fixture
def desk(bench):
    return Desk(bench)
