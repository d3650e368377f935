import gc
import os

import pytest
from hypothesis import settings

from cluster.in_process import local_fleet
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.tools.family import Family, load_family
from tests.support.postgres import PostgresServer
from tests.support.stage import Stage

pytest_plugins = ["tests.support.chromium", "tests.support.websites"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """Most tests wait about as long as they compute."""
    return min(2 * os.cpu_count(), 12)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker. Those on Ray are the longest, so they start first, in two groups."""
    on_ray = sorted({item.path for item in items if item.get_closest_marker("ray")})
    items.sort(key=lambda item: not item.get_closest_marker("ray"))
    for item in items:
        group = f"ray{on_ray.index(item.path) % 2}" if item.get_closest_marker("ray") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    gc.freeze()  # every module is imported by now, and no collection need walk them again


@pytest.fixture(scope="session")
def postgres():
    server = PostgresServer()
    yield server
    server.remove()


@pytest.fixture
def database_url(request):
    """SQLite, unless the test is marked with `on_both_stores`."""
    on_postgres = getattr(request, "param", "sqlite") == "postgres"
    return request.getfixturevalue("postgres").new_database() if on_postgres else None


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("on_both_stores") and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def environ(tmp_path):
    """The environment that `site` sees. Tests add their variables to it."""
    (tmp_path / "user").mkdir()
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "user")}


@pytest.fixture
async def site(tmp_path, database_url, environ):
    async with local_fleet(Home(tmp_path / "home"), Secrets(environ), environ, database_url) as fleet:
        yield fleet.site


@pytest.fixture
async def stage(site):
    async with Stage(site) as stage:
        yield stage


@pytest.fixture
def give_tools(monkeypatch):
    """Puts a test's own tools in the place of `current_time`, and returns the grants that give them."""

    def give(*tools):
        family = Family("For one test", tools, switch=load_family("current_time").switch)
        monkeypatch.setattr("entities.capabilities.time.tools.current_time.FAMILY", family)
        return ["current_time"]

    return give
