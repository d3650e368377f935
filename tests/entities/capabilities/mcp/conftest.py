import pytest

from entities.capabilities.mcp import toolbox
from tests.support.mcp_fleet import McpFleet
from tests.support.mcp_http import HttpServer


@pytest.fixture
async def fleet(site, tmp_path, monkeypatch):
    # A loaded machine must not turn a slow start into a missing tool.
    monkeypatch.setattr(toolbox, "FIRST_WAIT_SECONDS", 90)
    monkeypatch.setattr(toolbox, "RETRY_WAIT_SECONDS", 90)
    monkeypatch.setattr(toolbox, "KNOCK_SECONDS", 90)
    fleet = McpFleet(site, tmp_path / "project")
    yield fleet
    await fleet.sleep()


@pytest.fixture
async def remote():
    server = await HttpServer(["echo", "answer", "flood"]).start()
    yield server
    await server.stop()
