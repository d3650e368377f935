import json

import pytest

from entities.catalog.apply import apply
from entities.catalog.files import load


@pytest.fixture
def allow_loopback(stage, tmp_path):
    async def allow():
        (tmp_path / "default.yaml").write_text("network: {allow: [127.0.0.1]}")
        await apply(stage.site.store, load([tmp_path / "default.yaml"], tmp_path))

    return allow


@pytest.fixture
def use(stage):
    """Makes a call in a real turn, and returns the text between its `<untrusted>` tags."""

    async def use(tool, /, fails=False, **arguments):
        result = await stage.use(tool, **arguments)
        assert result["is_error"] == fails, result["text"]
        assert fails or result["text"].startswith("<untrusted>\n")
        return result["text"].removeprefix("<untrusted>\n").removesuffix("\n</untrusted>")

    return use


@pytest.fixture
def all_that_was_kept(stage, caplog):
    """The events, the model's requests and the log, as one text."""
    caplog.set_level("INFO", "entities")

    async def text():
        return json.dumps([await stage.events(), stage.model.requests]) + caplog.text

    return text
