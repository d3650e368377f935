import pytest

from entities.models.providers import Models
from entities.models.remote import Limits
from tests.support.canned_server import CannedServer
from tests.support.model_calls import compatible


@pytest.fixture
def waits():
    """The pauses between attempts, which are noted rather than taken."""
    return []


@pytest.fixture
async def models(site, waits):
    async def note(seconds):
        waits.append(seconds)

    models = Models(site, Limits(sleep=note))
    yield models
    await models.close()


@pytest.fixture
async def server():
    async with CannedServer() as server:
        yield server


@pytest.fixture
def model(models, server):
    return compatible(models, server.url, "m", None, 60)
