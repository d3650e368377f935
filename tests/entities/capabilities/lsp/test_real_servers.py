import subprocess
import sys

import pytest

from tests.support.workbench import everywhere

in_the_sandbox = pytest.mark.parametrize("bench", ["sandbox"], indirect=True)

SHAPES = '''\
class Box:
    def area(self, side: int) -> int:
        """The square of a side."""
        result = side * side
        return result


def grow(size: int) -> int:
    return size + 1
'''


@everywhere
async def test_pyright_answers_each_question(desk):
    main = '\ufefffrom shapes import Box, grow\r\n\r\nprint("😀😀", grow("x"), Box().area(2))\r\n'
    desk.write({"shapes.py": SHAPES, "main.py": main, "other one.py": "import shapes\nshapes.grow(1)\n"})

    assert (await desk.ask("find_references", "shapes.py", 8, 5)).splitlines() == [
        "main.py:1:25: from shapes import Box, grow",
        'main.py:3:13: print("😀😀", grow("x"), Box().area(2))',
        "other one.py:2:8: shapes.grow(1)",
        "shapes.py:8:5: def grow(size: int) -> int:",
    ]
    (problem,) = (await desk.ask("diagnostics", "main.py")).splitlines()
    assert problem.startswith("main.py:3:18: error: Argument of type") and "[reportArgumentType]" in problem
    assert await desk.ask("goto_definition", "main.py", 3, 13) == "shapes.py:8:5: def grow(size: int) -> int:"
    assert "The square of a side." in await desk.ask("hover", "main.py", 3, 30)
    absolute = f"{await desk.bench.execution.root()}/shapes.py"
    outline = await desk.ask("document_symbols", absolute)
    assert outline == "1:7 class Box\n  2:9 method area\n8:5 function grow"
    assert await desk.ask("hover", "main.py", 2, 1) == "There is no name at main.py:2:1."
    assert "builtins.pyi:" in await desk.ask("goto_definition", "main.py", 3, 1)
    assert await desk.ask("status") == "python: pyright runs in ."


@in_the_sandbox
async def test_pyright_follows_what_commands_do_to_other_files(desk):
    desk.write({"main.py": "from shapes import grow\ngrow(1)\n"})
    assert "could not be resolved" in await desk.ask("diagnostics", "main.py")
    desk.write({"shapes.py": SHAPES})
    assert await desk.ask("diagnostics", "main.py") == "pyright finds no problem in main.py."
    await desk.bench.sh("sed -i 's/size: int/size: str/' shapes.py")
    assert "main.py:2:6: error" in await desk.ask("diagnostics", "main.py")
    await desk.bench.sh("rm shapes.py")
    assert "could not be resolved" in await desk.ask("diagnostics", "main.py")


async def test_pyright_finds_the_project_and_what_is_installed_in_it_later(desk):
    desk.write({"app/pyproject.toml": "", "app/src/main.py": "import late\nlate.go()\n"})
    venv = desk.bench.folder / "app/.venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    assert "could not be resolved" in await desk.ask("diagnostics", "app/src/main.py")
    assert await desk.ask("status") == "python: pyright runs in app"
    (next(venv.glob("lib/*/site-packages")) / "late.py").write_text("def go(): ...\n")
    assert "no problem" in await desk.ask("diagnostics", "app/src/main.py")


@in_the_sandbox
async def test_typescript(desk):
    desk.install("typescript")
    grow = "export function grow(size: number) {\n  return size + 1;\n}\n"
    desk.write({"shapes.ts": grow, "main.ts": 'import { grow } from "./shapes";\ngrow("x");\n'})

    problem = await desk.ask("diagnostics", "main.ts")
    assert problem.startswith("main.ts:2:6: error: Argument of type 'string'") and problem.endswith("[2345]")
    assert (await desk.ask("goto_definition", "main.ts", 2, 1)).startswith("shapes.ts:1:17: export function")
    assert 'main.ts:2:1: grow("x");' in await desk.ask("find_references", "shapes.ts", 1, 17)
    assert "grow(size: number): number" in await desk.ask("hover", "main.ts", 2, 2)
    assert await desk.ask("document_symbols", "shapes.ts") == "1:17 function grow"
    desk.write({"shapes.ts": grow.replace("number", "string")})
    assert "no problem" in await desk.ask("diagnostics", "main.ts")


@in_the_sandbox
async def test_clangd_which_only_publishes_its_diagnostics(desk):
    desk.install("c")
    main = '#include "shapes.h"\nint main(void) { return grow(1, 2); }\n'
    grow = '#include "shapes.h"\nint grow(int size) { return size + 1; }\n'
    desk.write({"shapes.h": "int grow(int size);\n", "shapes.c": grow, "main.c": main})

    for _ in range(2):
        assert (await desk.ask("diagnostics", "main.c")).startswith("main.c:2:33: error: Too many arguments")
    desk.write({"main.c": main.replace("1, 2", "1")})
    assert await desk.ask("diagnostics", "main.c") == "clangd finds no problem in main.c."
    assert "main.c:2:25: int main" in await desk.ask("find_references", "shapes.c", 2, 5)
    assert "int grow(int size)" in await desk.ask("hover", "main.c", 2, 25)
    assert await desk.ask("document_symbols", "shapes.c") == "2:5 function grow"
