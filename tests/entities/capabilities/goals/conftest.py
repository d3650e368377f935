import pytest

from tests.support.goals import Coding


@pytest.fixture
async def coding(stage, tmp_path):
    coding = Coding(stage, tmp_path / "workspace")
    await coding.declare()
    return coding
