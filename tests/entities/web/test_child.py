import sys

import pytest

from entities.config.declaration import Declaration
from entities.config.secrets import Secrets
from entities.tools.family import load_family
from entities.web import child, needs

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")


@pytest.fixture
def parser(tmp_path):
    def run(expression):
        script = tmp_path / "parser.py"
        script.write_text(
            f"import os\nfrom entities.web.child import serve\nserve(f := lambda *_: {expression})"
        )
        return child.run(str(script), None)

    return run


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        pytest.param("len(bytes(2**31))", "more than 1024 MiB of memory", marks=linux),
        ("'x' * 2**24", "more than 8 MiB of text"),
        ("f()", "nested too deeply"),
        ("os._exit(3)", "exit status 3"),
    ],
)
async def test_a_parser_is_bounded(parser, expression, message):
    with pytest.raises(child.Unreadable, match=message):
        await parser(expression)


async def test_a_parser_sees_no_secret_and_may_print(parser, monkeypatch):
    monkeypatch.setenv("A_KEY", "value")
    assert await parser("[print('noise'), os.getenv('A_KEY'), '\\ud800é']") == [None, None, "?é"]


@pytest.mark.parametrize("name", ["scraper", "github", "pdf", "youtube"])
def test_a_missing_extra_is_named(name, monkeypatch):
    family, entity, secrets = load_family(name), Declaration(id="a", name="A"), Secrets({"GITHUB_TOKEN": "x"})
    assert family.lacks(entity, secrets) is None
    monkeypatch.setattr(needs, "find_spec", lambda module: None)
    assert f"pip install '.[{family.extra}]'" in family.lacks(entity, secrets)
