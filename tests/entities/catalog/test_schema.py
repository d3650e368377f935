import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import configs
from entities.catalog.schema import json_schema
from tests.support.folders import SKILL

DOCS = Path(__file__).parents[3] / "docs"


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "populace.schema.json").read_text("utf-8"))
    assert published == json_schema(), "run: populace schema > docs/populace.schema.json"


@pytest.mark.parametrize(
    "file",
    sorted({*configs.folder().glob("*.yaml"), *configs.folder().glob("*/*.yaml")}),
    ids=lambda file: file.name,
)
def test_the_shipped_files_fit_the_schema(file):
    Draft202012Validator(json_schema()).validate(yaml.safe_load(file.read_text("utf-8")))


def test_the_schema_finds_mistakes_in_a_familys_section():
    Draft202012Validator.check_schema(json_schema())
    validator = Draft202012Validator(json_schema())
    assert validator.is_valid(
        {"tools": {"shell": {"enabled": True}}, "mcpServers": {"a": {"url": "https://h"}}}
    )
    assert not validator.is_valid({"tools": {"shell": {"enbled": True}}})


def test_the_shipped_defaults_are_the_built_in_ones(folder):
    built_in = folder.ada("name: Ada")
    folder.write({"default.yaml": (configs.folder() / "default.yaml").read_bytes()})
    assert folder.ada("name: Ada") == built_in


def test_the_manuals_examples_load(folder):
    examples = dict(
        re.findall(r"```yaml\n# (\S+)\n(.*?)```", (DOCS / "entities/config.md").read_text("utf-8"), re.DOTALL)
    )
    report = folder.check(examples | {"skills/notes/SKILL.md": SKILL}, MY_KEY="k", GH_TOKEN="t")
    assert (list(report.entities), report.warnings) == (["ada", "north-gate", "south-gate"], [])
