import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError
from entities.base.secrets import Secrets

PLAIN = st.text("a $:-{", max_size=4).filter(lambda text: "${" not in text + "{"[: text.endswith("$")])


@given(st.text(min_size=1), st.lists(st.tuples(PLAIN, st.sampled_from(["set", "default"]), PLAIN)))
def test_each_placeholder_is_replaced_once_and_all_else_stays(value, parts):
    text = "".join(f"{plain}${{{name}:-{default}}}" for plain, name, default in parts)
    expected = "".join(plain + (value if name == "set" else default) for plain, name, default in parts)
    assert Secrets({"set": value}).expand(text) == expected


@pytest.mark.parametrize("name", [".env", "KEY"])
def test_a_file_as_powershell_writes_it_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("KEY=k", "utf-16")
    with pytest.raises(ConfigError, match=f"{name} is not UTF-8"):
        Secrets({"POPULACE_SECRETS_DIR": str(tmp_path)}, [tmp_path / ".env"]).find("KEY")
