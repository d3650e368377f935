import json

import pytest

from entities.capabilities.budget.ledger import next_day


@pytest.fixture
async def stage(stage):
    """It starts at the beginning of a day, so that no test runs into midnight."""
    now = stage.site.clock()
    stage.skip(next_day(now) - now + 60)
    return stage


@pytest.fixture
def defaults(stage):
    async def defaults(**budget):
        file = {"kind": "defaults", "path": "default.yaml", "text": json.dumps({"budget": budget})}
        await stage.api("POST", "/api/apply", {"base_dir": "/", "files": [file]})

    return defaults
