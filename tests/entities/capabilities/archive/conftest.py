import pytest

from cluster.in_process import LocalFleet
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.services.site import Services
from entities.store import schema
from entities.store.connecting import connect
from tests.support.stage import Stage


@pytest.fixture
def other_url(request, database_url):
    """Under `on_both_stores`, the store that `stage` is not on."""
    crosses = request.node.get_closest_marker("on_both_stores") and database_url is None
    return request.getfixturevalue("postgres").new_database() if crosses else None


@pytest.fixture
async def other(tmp_path, other_url, site):
    """A second fleet. An Entity that moves there still talks to the model of `stage`."""
    home, fleet = Home(tmp_path / "other"), LocalFleet()
    home.create()
    store, environ = connect(home.root, other_url), dict(site.environ)
    await store.write(schema.prepare, home)
    fleet.site = Services(home, store, Secrets(environ), fleet, environ, type(site.clock)())
    try:
        async with Stage(fleet.site) as stage:
            yield stage
    finally:
        await store.close()
