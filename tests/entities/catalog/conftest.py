import pytest

from entities.catalog.apply import apply
from tests.support.folders import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "fleet")


@pytest.fixture
def store(site):
    return site.store


@pytest.fixture
def applying(store, folder):
    """Write these files and apply the whole folder, or with `alone` just them."""

    async def applying(files, *, alone=False, **options):
        return await apply(store, folder.write(files).bundle(*(files if alone else ())), **options)

    return applying


@pytest.fixture
def register(store):
    """Add a server's row as the bridge does."""

    async def register(name, owner=None):
        sql = "INSERT INTO servers (name, source, owner, body, base_dir) VALUES (?, 'api', ?, '{}', '/')"
        await store.write(lambda tx: tx.run(sql, name, owner))

    return register
