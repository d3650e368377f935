import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError
from entities.capabilities.embedded.names import HubName, locate

LISTING = [
    "README.md",
    "mmproj-Q8_0.gguf",
    "m-UD-Q4_K_M.gguf",
    "m-Q4_K_M.gguf",
    "m-IQ2_M.gguf",
    "m.q8_0.gguf",
    "BF16/m-BF16-00002-of-00002.gguf",
    "BF16/m-BF16-00001-of-00002.gguf",
]
PARTS = sorted(LISTING[-2:])


@pytest.mark.parametrize(
    ("model", "files"),
    [
        ("org/repo", ["m-Q4_K_M.gguf"]),
        ("org/repo:Q8_0", ["m.q8_0.gguf"]),
        ("hf.co/org/repo:iq2_m", ["m-IQ2_M.gguf"]),
        ("org/repo:UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        ("org/repo:BF16", PARTS),
        (f"org/repo/{PARTS[1]}", PARTS),
        ("https://huggingface.co/org/repo/blob/main/m-IQ2_M.gguf", ["m-IQ2_M.gguf"]),
    ],
)
def test_a_hub_name_picks_its_files(model, files, tmp_path):
    name = locate(model, tmp_path, tmp_path)
    assert (name.repo, name.pick(LISTING)) == ("org/repo", files)


@pytest.mark.parametrize(
    "name", [HubName("o/r", "F16"), HubName("o/r", "Q2_M"), HubName("o/r", file="x.gguf")]
)
def test_a_wrong_choice_lists_the_right_ones(name):
    with pytest.raises(ConfigError, match=r"one of: .*m-Q4_K_M\.gguf"):
        name.pick(LISTING)


def test_a_file_wins_over_a_hub_name(tmp_path):
    file = tmp_path / "org/repo/m.gguf"
    file.parent.mkdir(parents=True)
    file.touch()
    assert locate("org/repo/m.gguf", tmp_path, tmp_path / "user") == file
    assert locate("~/repo/m.gguf", tmp_path / "elsewhere", tmp_path / "org") == file


@pytest.mark.parametrize("model", ["m.gguf", "gone/m.gguf", "models/new/m.gguf", "./a/b", "/a/b/m.gguf"])
def test_a_mistyped_path_is_not_taken_for_a_hub_name(model, tmp_path):
    (tmp_path / "models").mkdir()
    with pytest.raises(ConfigError, match="there is no file"):
        locate(model, tmp_path, tmp_path)


@given(
    st.lists(st.sampled_from(["a", "B_1", "/", ":", "..", ".gguf", "?", "\0", "é"]), max_size=9).map("".join)
)
def test_any_text_is_refused_or_names_something_inside_a_repository(tmp_path_factory, model):
    nowhere = tmp_path_factory.getbasetemp() / "nowhere"
    try:
        name = locate(model, nowhere, nowhere)
    except ConfigError:
        return
    assert not {"", ".", ".."} & set(str(name).split("/"))
    assert locate(str(name), nowhere, nowhere) == name
