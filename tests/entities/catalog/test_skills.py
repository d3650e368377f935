import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError
from entities.catalog.skills import MAX_ENTRIES, MAX_FILE_BYTES, Skill, read_folder

CLEAN = "---\nname: notes\ndescription: Writes notes, café style.\n---\n\n# Notes\n\nOne\n\n---\n\nTwo\n"
EXPECTED = Skill(name="notes", description="Writes notes, café style.", body="# Notes\n\nOne\n\n---\n\nTwo")


def write(root, text=CLEAN, name="notes", file="SKILL.md"):
    (root / name / file).parent.mkdir(parents=True, exist_ok=True)
    (root / name / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root / name


def front(*lines):
    return "\n".join(["---", *lines, "---", "Body"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("name:", "Name:"),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace("description: Writes notes, ", "description: |\n  Writes notes,\n  "),
        CLEAN.replace("name:", "compatibility:\nlicense: MIT\nmetadata: {v: 1.0}\nmodel: [x]\nname:"),
    ],
    ids=["clean", "windows", "cr", "blank lines", "case", "no-break", "block", "other keys"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read_folder(write(tmp_path, text)) == EXPECTED


def test_the_main_file_may_be_in_lower_case(tmp_path):
    assert read_folder(write(tmp_path, file="skill.md")) == EXPECTED


def test_values_that_look_like_numbers_or_flags_stay_text(tmp_path):
    skill = read_folder(write(tmp_path, front("name: 2048", "description: no"), name="2048"))
    assert (skill.name, skill.description) == ("2048", "no")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with a line of ---"),
        ("# Notes\n" + CLEAN, "must start with a line of ---"),
        ("---\nname: notes\n", "no closing line"),
        (front(), "must have `name"),
        (front("description: d"), "`name` is missing"),
        (front("name: notes", "description:"), "`description` is missing"),
        (front("name: notes", "description: Use when: asked"), "line 3: .*quote a value"),
        (front("name: notes", "description: [a, b]"), "must be text"),
        (front("name: notes", "description: a", "description: b"), "line 4: `description` is given twice"),
        (front("name: notes", "description: " + "x" * 1025), "1025 characters, and may have 1024"),
        (front("name: notes", "description: d", "compatibility: " + "x" * 501), "may have 500"),
        (front("name: notes", r'description: "\ud800"'), "not a character"),
        (front("name: notes", "description: \x07"), "YAML does not allow"),
        (front("name: other", "description: d"), "same as its folder's"),
        (front("name: " + "a" * 65, "description: d"), "may have 64"),
        *[
            (front(f"name: {name}", "description: d"), "single hyphens")
            for name in ("Notes", "-a", "a--b", "a_b")
        ],
        (front("a: " + "[" * 5000), "nested more than"),
        (front("a: " + "x" * 20_000), "front matter is longer"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN + "x" * MAX_FILE_BYTES, "larger than 512 KiB"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause) as error:
        read_folder(write(tmp_path, text))
    assert str(error.value).startswith(str(tmp_path / "notes" / "SKILL.md"))


def test_a_missing_folder_or_main_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="absent can't be read"):
        read_folder(tmp_path / "absent")
    with pytest.raises(ConfigError, match=r"notes has no SKILL\.md"):
        read_folder(write(tmp_path, file="README.md"))


def test_aliases_are_never_expanded(tmp_path):
    bomb = ["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(30))]
    skill = read_folder(write(tmp_path, front("name: &n notes", "description: *n", *bomb)))
    assert skill == Skill(name="notes", description="notes", body="Body")


def test_text_files_are_kept_and_the_rest_accounted_for(tmp_path):
    folder = write(tmp_path)
    write(tmp_path, "\ufeffone\r\ntwo", file="references/style.md")
    write(tmp_path, b"\x89PNG\0", file="assets/logo.png")
    write(tmp_path, "x" * (MAX_FILE_BYTES + 1), file="big.csv")
    for hidden in (".env", ".git/config", "scripts/__pycache__/a.txt"):
        write(tmp_path, "private", file=hidden)
    write(tmp_path, "private", name="elsewhere", file="key")
    (folder / "key").symlink_to(tmp_path / "elsewhere/key")
    (folder / "out").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to("loop")
    (folder / "alias.md").symlink_to("references/style.md")
    os.mkfifo(folder / "pipe")

    skill = read_folder(folder)
    assert skill.files == {"alias.md": "one\ntwo", "references/style.md": "one\ntwo"}
    assert skill.left_out == {
        "assets/logo.png": "not UTF-8 text",
        "big.csv": "larger than 512 KiB",
        "key": "a link that leads out of the skill's folder",
        "out": "a link that leads out of the skill's folder",
        "loop": "not a regular file",
        "pipe": "not a regular file",
    }


def test_the_folder_itself_may_be_a_link(tmp_path):
    write(tmp_path, name="checkout")
    (tmp_path / "notes").symlink_to(write(tmp_path, "text", name="checkout", file="a.md"))
    assert read_folder(tmp_path / "notes").files == {"a.md": "text"}


@pytest.mark.parametrize(
    ("count", "size", "cause"),
    [(MAX_ENTRIES, 1, "more than 500 files"), (9, MAX_FILE_BYTES, "more than 4 MiB")],
)
def test_a_folder_is_bounded(tmp_path, count, size, cause):
    for number in range(count):
        write(tmp_path, "x" * size, file=f"{number}.txt")
    with pytest.raises(ConfigError, match=cause):
        read_folder(write(tmp_path))


def test_yaml_is_not_imported_with_the_family():
    code = "import sys, entities.capabilities.skills.tools.skill; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(description=st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=50))
def test_any_description_survives_quoting_and_storage(tmp_path_factory, description):
    text = front("name: notes", f"description: {json.dumps(description)}")
    skill = read_folder(write(tmp_path_factory.getbasetemp(), text))
    assert Skill.model_validate_json(skill.model_dump_json()).description == description


@given(value=st.text() | st.text("[]{}:,&*!|>'\"\\%#?-\n aU0f"))
def test_any_front_matter_is_read_or_explained(tmp_path_factory, value):
    with suppress(ConfigError):
        read_folder(write(tmp_path_factory.getbasetemp(), front("name: notes", f"description: {value}")))
