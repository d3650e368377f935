import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.catalog.skills import MAX_ENTRIES, MAX_FILE_BYTES, Skill, read_folder

CLEAN = "---\nname: notes\ndescription: Writes notes, café style.\n---\n\n# Notes\n\nOne\n\n---\n\nTwo\n"
EXPECTED = Skill(name="notes", description="Writes notes, café style.", body="# Notes\n\nOne\n\n---\n\nTwo")


def write(root, text=CLEAN, name="notes", file="SKILL.md"):
    (root / name / file).parent.mkdir(parents=True, exist_ok=True)
    (root / name / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root / name


def read(path):
    return read_folder(path)[0]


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
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
    ids=[
        "clean",
        "windows",
        "cr",
        "blank lines",
        "case",
        "no-break",
        "block",
        "other keys",
        "utf-16",
        "cp1252",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read_folder(write(tmp_path, text)) == (EXPECTED, [])


def test_the_main_file_may_be_in_lower_case(tmp_path):
    assert read(write(tmp_path, file="skill.md")) == EXPECTED


def test_values_that_look_like_numbers_or_flags_stay_text(tmp_path):
    skill = read(write(tmp_path, front("name: 2048", "description: no"), name="2048"))
    assert (skill.name, skill.description) == ("2048", "no")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with a line of ---"),
        ("# Notes\n" + CLEAN, "must start with a line of ---"),
        ("---\nname: notes\n", "no closing line"),
        (front(), "must have `name"),
        (front("name: notes", "description:"), "`description` is missing"),
        (front("name: notes", "description: [a, b]"), "must be text"),
        (front("name: notes", "description: d", "- e"), "line 4: .*quote a value"),
        (front("name: notes", "description: a", "description: b"), "line 4: `description` is given twice"),
        (front("name: notes", r'description: "\ud800"'), "not a character"),
        (front("name: notes", "description: \x07"), "YAML does not allow"),
        (front("[" * 5000), "nested more than"),
        (front("a: " + "x" * 20_000), "front matter is longer"),
        (CLEAN + "x" * MAX_FILE_BYTES, "larger than 512 KiB"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_mistake_names_the_cause(tmp_path, text, cause):
    assert re.search(cause, read(write(tmp_path, text)).fault)


@pytest.mark.parametrize(
    ("lines", "description", "warning"),
    [
        (
            ["name: acme-notes", "description: d"],
            "d",
            "'acme-notes', not its folder's. Grant it as `skill:notes`",
        ),
        (["name: My Notes", "description: d"], "d", "Grant it as `skill:notes`"),
        (["description: d"], "d", "`name` is missing"),
        (["name: notes", "description: Posts in #general"], "Posts in", "starts a comment"),
        (["name: notes", "description: Use when: in #general"], "Use when: in #general", "not valid YAML"),
        (["name: notes", "description: " + "x" * 1068], "x" * 1068, "1,068 characters"),
        (["name: notes", "description: Use when: it's", "  asked"], "Use when: it's asked", "not valid YAML"),
        (
            ["name: notes", "description: d", "argument-hint: [from] [to]"],
            "d",
            "`argument-hint` is not valid",
        ),
        (["name: notes", "description: d", "compatibility: [git]"], "d", "`compatibility` must be text"),
    ],
    ids=range(9),
)
def test_a_skill_that_strays_loads_with_a_warning(tmp_path, lines, description, warning):
    skill, (stray,) = read_folder(write(tmp_path, front(*lines)))
    assert skill == Skill(name="notes", description=description, body="Body")
    assert warning in stray


def test_every_fault_is_reported_and_none_stops_the_fleet(folder):
    files = {
        "ada.yaml": "grants: ['skill:broken', 'skill:my-notes']",
        "skills/broken/SKILL.md": "No front matter",
        "skills/empty/README.md": "",
        "skills/My Notes/SKILL.md": CLEAN,
        "skills/日本/SKILL.md": CLEAN,
    }
    report = folder.check(files)
    assert report.entities["ada"].resolved.grants == ["skill:broken", "skill:my-notes"]
    for start in (
        "skill broken can't be used",
        "skill empty can't be used",
        "skill my-notes:",
        "日本 is left out",
    ):
        assert sum(start in warning for warning in report.warnings) == 1


async def test_a_skill_that_an_edit_breaks_stays_as_it_was(store, tmp_path):
    for text in (CLEAN, "broken"):
        write(tmp_path / "fleet/skills", text)
        changes = await apply(store, load([tmp_path / "fleet"], tmp_path), prune=True)
    assert not changes.changes and "stays as it was last applied" in changes.warnings[0]


def test_aliases_are_never_expanded(tmp_path):
    bomb = ["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(30))]
    skill = read(write(tmp_path, front("name: &n notes", "description: *n", *bomb)))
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

    skill = read(folder)
    assert skill.files == {"alias.md": "one\ntwo", "references/style.md": "one\ntwo"}
    assert skill.left_out == {
        "assets/logo.png": "not text",
        "big.csv": "larger than 512 KiB",
        "key": "a link that leads out of the skill's folder",
        "out": "a link that leads out of the skill's folder",
        "loop": "not a regular file",
        "pipe": "not a regular file",
    }


def test_the_folder_itself_may_be_a_link(tmp_path):
    write(tmp_path, name="checkout")
    (tmp_path / "notes").symlink_to(write(tmp_path, "text", name="checkout", file="a.md"))
    assert read(tmp_path / "notes").files == {"a.md": "text"}


@pytest.mark.parametrize(
    ("count", "size", "cause"),
    [(MAX_ENTRIES, 1, "500 files"), (9, MAX_FILE_BYTES, "4 MiB")],
)
def test_a_folder_is_bounded(tmp_path, count, size, cause):
    for number in range(count):
        write(tmp_path, "x" * size, file=f"{number}.txt")
    skill = read(write(tmp_path))
    (reason,) = skill.left_out.values()
    assert len(skill.files) < count + 1 and cause in reason and skill.body == EXPECTED.body


def test_yaml_is_not_imported_with_the_family():
    code = "import sys, entities.capabilities.skills.tools.skill; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(description=st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=50))
def test_any_description_survives_quoting_and_storage(tmp_path_factory, description):
    text = front("name: notes", f"description: {json.dumps(description)}")
    skill = read(write(tmp_path_factory.getbasetemp(), text))
    assert Skill.model_validate_json(skill.model_dump_json()).description == description


@given(value=st.text() | st.text("[]{}:,&*!|>'\"\\%#?-\n aU0f"))
def test_any_front_matter_is_read_or_explained(tmp_path_factory, value):
    skill = read(write(tmp_path_factory.getbasetemp(), front("name: notes", f"description: {value}")))
    assert bool(skill.description) != bool(skill.fault)
