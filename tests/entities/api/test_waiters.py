import asyncio

import pytest

from cluster.scripted import Step, words
from entities.api import feeds


@pytest.mark.parametrize("place", ["person", "conversation", None])
@pytest.mark.parametrize("recent_events", [64, 2])
async def test_a_waiter_is_woken_for_its_own_turn_and_not_for_everyones(
    stage, monkeypatch, place, recent_events
):
    wakes, usual = [], feeds._Feed.sleep

    async def sleep(self, interest):
        passed, has_news = await usual(self, interest)
        wakes.append(has_news)
        return passed, has_news

    monkeypatch.setattr(feeds._Feed, "sleep", sleep)
    monkeypatch.setattr("entities.services.live.RECENT_EVENTS", recent_events)
    await stage.declare(runtime={"max_turns": 2})
    await stage.send()
    stage.script = lambda body: Step(text=f"to {words(body['messages'][-1])}")
    texts = [f"n{number}" for number in range(60)]
    outcomes = await asyncio.gather(*(stage.send(text, **{place: text} if place else {}) for text in texts))
    assert [outcome["reply"] for outcome in outcomes] == [f"to {text}" for text in texts]
    assert sum(wakes) < 6 * len(texts)
