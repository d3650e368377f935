import json
import re
from pathlib import Path

from entities.capabilities.spatial.tools.spatial.reference import page

DOCS = Path(__file__).parents[5] / "docs"


def test_the_reference_is_current():
    assert (DOCS / "reference/spatial.md").read_text(encoding="utf-8") == page(), (
        "Run: python -m entities.capabilities.spatial.tools.spatial.reference > docs/reference/spatial.md"
    )


async def test_the_manuals_examples_apply(stage, world):
    for example in re.findall(
        r"```json\n(.*?)```", (DOCS / "tools/spatial.md").read_text(encoding="utf-8"), re.S
    ):
        await stage.use_json("ar_world", **json.loads(example))
    stored = await world.stored()
    assert [part["id"] for part in stored["joints"] + stored["programs"]] == ["axle", "spin"]
