import pytest

from tests.support.blender import Modeller


@pytest.fixture
def ada(stage):
    return Modeller(stage)
