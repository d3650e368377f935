"""Prints docs/reference/spatial.md, from the tools' own schemas."""

from collections.abc import Iterable, Iterator

from entities.capabilities.spatial.tools.spatial import FAMILY, blender, schemas, world
from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.things import Chart
from entities.capabilities.spatial.world.values import COLORS, Json

INTRODUCTION = f"""# Spatial reference

Every tool of the `spatial` grant. [The world](../tools/spatial.md) and [Blender](../tools/blender.md) explain them.
This page is made from the tools' schemas:
`python -m entities.capabilities.spatial.tools.spatial.reference > docs/reference/spatial.md`.

{world.SPACE} The names are {", ".join(COLORS)}.
"""


def _table(head: Iterable[str], body: Iterable[Iterable[str]]) -> str:
    rows = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *body)]
    return "\n".join([rows[0], "|---" * (rows[0].count(" | ") + 1) + "|", *rows[1:]])


def _entry(heading: str, schema: Json, about: str | None = None) -> Iterator[str]:
    yield heading
    if about := about or schema.get("description"):
        yield about
    if keys := list(schemas.keys(schema)):
        yield _table(
            ("Key", "Type", "Default", "Meaning"),
            (
                (f"`{key.name}`", f"`{key.kind}`", "required" if key.is_required else key.default, key.about)
                for key in keys
            ),
        )


def _blocks() -> Iterator[str]:
    yield INTRODUCTION.strip()
    commands = world.COMMANDS | blender.COMMANDS
    chart = Chart.model_json_schema()
    types: dict[str, Json] = {"Chart": chart, **chart["$defs"]}
    yield "## Tools"
    for spec in (tool.spec for tool in FAMILY.tools):
        yield from _entry(f"### `{spec.name}`", dict(spec.parameters), spec.description)
        types |= spec.parameters.get("$defs", {})
        if spec.name in commands:
            payloads, more = schemas.payloads(commands[spec.name])
            types |= more
            for name, payload in payloads.items():
                yield from _entry(f"#### `{spec.name}` {name}", payload)
    yield "## Types"
    for name in sorted(types):
        yield from _entry(f"### {name}", types[name])
    yield "## In a program"
    yield _table(("Name", "Meaning"), ((f"`{name}`", about) for name, about in world.PROGRAM_API.items()))
    yield "## Limits"
    yield _table(("At most", "Of"), ((f"{most:,}", what) for what, most in limits.STATED.items()))


def page() -> str:
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    print(page(), end="")
