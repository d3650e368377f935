import pytest

from populace.testing import calls
from tests.support.command import holding


@pytest.mark.on_both_stores
async def test_a_linked_account_brings_its_memories_its_past_and_its_journal(stage, database_url):
    await stage.declare(grants=["memory", "journal"])
    old = await stage.api("POST", "/api/tokens", {"name": "old", "role": "guest", "entities": ["ada"]})
    person = await stage.api("POST", "/api/people", {"name": "Zoë"})
    new = await stage.api("POST", "/api/tokens", {"name": "new", "person": person["id"], "entities": ["ada"]})

    async def use(token, tool, said="please", **arguments):
        stage.will(calls(tool, **arguments), "done")
        headers = {"Authorization": f"Bearer {token['token']}"}
        await stage.http.post("/api/entities/ada/messages", json={"text": said, "wait": 60}, headers=headers)
        return (await stage.events("tool_result"))[-1]["text"]

    await use(old, "remember", "I like tea", text="has a quokka farm")
    await use(old, "write_journal", content="dear diary")
    assert "quokka" not in await use(new, "recall")

    await stage.api("POST", f"/api/people/{person['id']}/accounts", {"account": f"token:{old['id']}"})

    assert (recalled := await use(new, "recall")).endswith(
        "has a quokka farm"
    ) and "another person" not in recalled
    assert "I like tea" in await use(new, "search_past_conversations", query="tea")
    assert "dear diary" in await use(new, "read_journal")
    assert "quokka" not in (await stage.use("recall"))["text"]
    assert "erased" in await use(new, "forget", id=1)
    assert holding("quokka", stage.site.home.root, database_url) == []
