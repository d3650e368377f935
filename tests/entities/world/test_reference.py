from pathlib import Path

from entities.tools.families.spatial.reference import page


def test_the_reference_is_current():
    written = (Path(__file__).parents[3] / "docs" / "spatial-reference.md").read_text(encoding="utf-8")
    assert written == page(), (
        "Run: python -m entities.tools.families.spatial.reference > docs/spatial-reference.md"
    )
