import pytest

from tests.support.folders import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "fleet")
