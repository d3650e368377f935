import sys

import pytest

from entities.capabilities.web import child

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")


@pytest.fixture
def parser(tmp_path):
    def run(expression):
        script = tmp_path / "parser.py"
        script.write_text(
            f"import os\nfrom entities.capabilities.web.child import serve\nserve(f := lambda *_: {expression})"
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
