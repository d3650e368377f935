import pytest

from entities.capabilities.spatial.world import viewers
from populace.testing import calls
from tests.support.archives import exported, imported
from tests.support.world import create, open_world


@pytest.mark.on_both_stores
async def test_a_world_travels_with_its_history_and_without_its_viewers(stage, environ, other):
    world = await open_world(stage, environ)
    await world.apply(create("first"))
    await world.apply(create("second"))
    await stage.site.store.write(viewers.join, "ada", "page", "someone", True, stage.site.clock())
    await imported(other, await exported(stage))
    assert await other.api("GET", "/api/entities/ada/world") == await world.stored()

    stage.will(calls("ar_world", command="undo"), "done")
    await other.send()
    assert '"revision": 3, "shown": false, "viewers": 0' in (await other.events("tool_result"))[-1]["text"]
