import pytest

from tests.support.world import open_world


@pytest.fixture
async def world(stage, environ):
    return await open_world(stage, environ)
