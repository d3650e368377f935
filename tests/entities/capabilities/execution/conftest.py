import pytest

from tests.support.workbench import workbench


@pytest.fixture
async def bench(request, site, tmp_path):
    async with workbench(site, tmp_path, getattr(request, "param", "local")) as bench:
        yield bench
