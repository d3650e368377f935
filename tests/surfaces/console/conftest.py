import pytest

from entities.catalog.apply import apply
from tests.support.console import village
from tests.support.folders import Folder


@pytest.fixture
async def folder(stage, tmp_path):
    folder = Folder(tmp_path / "village").write(village(stage))
    await apply(stage.site.store, folder.bundle())
    return folder


@pytest.fixture
def visit(folder, visitor):
    return visitor
