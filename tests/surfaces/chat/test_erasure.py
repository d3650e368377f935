from tests.support.chat_platform import GUEST, OPERATOR, STRANGER
from tests.support.command import holding


async def test_someone_who_is_erased_leaves_no_contact_and_no_quote_in_a_group(stage, bots, platform):
    await bots.start()
    place = (platform.group, platform.topic)
    await platform.say("direct quokka", GUEST)
    await platform.wrote("heard: direct quokka", GUEST)
    await platform.say("group quokka", GUEST, *place)
    await platform.wrote("group quokka", *place)
    await platform.say("overheard quokka", GUEST, *place, mention=False)
    await platform.say("walrus", OPERATOR, *place)
    await platform.wrote("walrus", *place)
    await platform.say("let me in", STRANGER)
    await bots.drained()

    def column(sql):
        return stage.site.store.read(lambda tx: tx.column(sql))

    await platform.wrote(str(STRANGER), STRANGER)
    guest = (await stage.events("message"))[0]["person"]
    for person in (guest, *await column("SELECT person FROM strangers")):
        assert (await stage.api("DELETE", f"/api/people/{person}"))["done"]

    assert holding("quokka", stage.site.home.root) == []
    assert (
        await column("SELECT name FROM strangers UNION SELECT name FROM contacts WHERE address LIKE '@%'")
        == []
    )
    assert [event["text"] for event in await stage.events("message")] == ["walrus"]
    await platform.say("and now", OPERATOR, *place)
    await platform.wrote("and now", *place)
