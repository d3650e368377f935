from pathlib import Path

import pytest

from entities.base.errors import ConfigError
from entities.catalog.files import MAX_FILE_BYTES, Bundle, load
from tests.support.folders import SKILL


def test_a_folder_is_read_by_place(folder):
    names = ["default.yml", "Ada.Example.YAML", "entities/default.yaml", "templates/guard.yaml"]
    passed_over = ["._ada.yaml", "notes.txt", "workspace/compose.yaml"]
    folder.write(dict.fromkeys(names + passed_over, "") | {"skills/notes/SKILL.md": SKILL})
    bundle = folder.bundle()
    assert {(file.kind, file.name) for file in bundle.files} == {
        ("defaults", "default"),
        ("entities", "ada"),
        ("entities", "default"),
        ("template", "guard"),
    }
    assert bundle.skills["notes"].description == "Writes release notes."
    assert Bundle.model_validate_json(bundle.model_dump_json()) == bundle


def test_a_file_given_alone_or_twice_keeps_its_kind(folder):
    folder.write({"default.yaml": "", "templates/guard.yaml": "", "ada.yaml": ""})
    bundle = folder.bundle("default.yaml", "templates/guard.yaml", "ada.yaml", "templates/../ada.yaml")
    assert [file.kind for file in bundle.files] == ["defaults", "template", "entities"]


def test_a_bom_and_crlf_change_nothing(folder):
    text = "name: Ada\npersonality:\n  backstory: |\n    Née Byron.\n    An engineer.\n"
    assert folder.ada(text.replace("\n", "\r\n").encode("utf-8-sig")) == folder.ada(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(folder, encoding):
    assert "this file is not UTF-8" in folder.error({"ada.yaml": "name: Née".encode(encoding)})


def test_a_file_over_the_limit_is_refused(folder):
    assert "ada.yaml is larger than 16 MiB" in folder.error({"ada.yaml": b"#" * (MAX_FILE_BYTES + 1)})


@pytest.mark.parametrize(("path", "message"), [("gone.yaml", "gone.yaml: No such file"), (".", "holds no")])
def test_a_path_with_nothing_to_read(folder, path, message):
    with pytest.raises(ConfigError, match=message):
        load([Path(path)], folder.root)
