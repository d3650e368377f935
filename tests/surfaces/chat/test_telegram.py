import pytest

from populace.testing import eventually
from surfaces.telegram.markup import formatted
from surfaces.telegram.pace import RateLimiter
from tests.support.chat_platform import OPERATOR, PNG, File
from tests.support.telegram_server import Refusal, TelegramServer, units

only_here = pytest.mark.parametrize("platform", [TelegramServer], ids=["telegram"], indirect=True)


async def answer_with(text, stage, bots, platform):
    stage.will(text)
    before = len(platform.sent)
    await platform.say("talk")
    await eventually(lambda: platform.sent[before:])
    await bots.drained()
    return platform.sent[before:]


@only_here
async def test_five_thousand_emoji_arrive_whole(stage, bots, platform):
    await bots.start()
    parts = [one.text for one in await answer_with("😀" * 5000, stage, bots, platform)]
    assert "".join(parts) == "😀" * 5000 and max(map(units, parts)) <= 4096 and not platform.refused


@only_here
async def test_markdown_is_formatted_and_what_is_refused_goes_again_as_plain_text(stage, bots, platform):
    await bots.start()
    (sent,) = await answer_with("😀 **bold** and [a link](https://a.example/)", stage, bots, platform)
    assert sent.text == "😀 bold and a link" and '"is_disabled": true' in sent.raw["link_preview_options"]
    assert [(span["type"], span["offset"]) for span in sent.raw["entities"]] == [
        ("bold", 3),
        ("text_link", 12),
    ]

    platform.refuses_markup = True
    for text in ("**see <a@example.com> and x_y", "**see** <a@example.com> and x_y"):
        (sent,) = await answer_with(text, stage, bots, platform)
        assert sent.text == text and not sent.raw.get("entities")
    assert len(platform.refused) == 1 and "can't parse entities" in platform.refused[0]


@pytest.mark.parametrize(
    "text",
    [
        "List<String> is <b>not</b> HTML",
        "<div>\nblock\n</div>",
        "[a]: http://a.example",
        "`a` " * 101,
        "\ue000",
    ],
)
def test_formatting_loses_no_text(text):
    assert formatted(text) == (text, [])


def test_a_link_pings_nobody():
    assert formatted("[you](tg://user?id=7)") == ("you", [])


@only_here
async def test_polling_recovers_from_two_conflicts_and_reports_a_lasting_one(stage, bots, platform):
    platform.conflicts = 2
    await bots.declare()
    await platform.say("hello")
    await platform.wrote("heard")
    await bots.until(lambda bot: bot["healthy"] and bot["username"] == "ada_bot")

    platform.conflicts = 10**9
    await platform.say("last one")
    bot = await bots.until(lambda bot: not bot["healthy"])
    assert "409" in bot["problem"] and "only one bot instance" in bot["problem"]
    await platform.wrote("last one")
    assert "bot_unhealthy" in str(await stage.api("GET", "/api/entities/ada/why"))


@only_here
async def test_sending_outlasts_a_flood_wait_and_an_outage(stage, bots, platform, caplog):
    await bots.start()
    platform.errors += [
        Refusal(429, "Too Many Requests: retry after 1", retry_after=1),
        Refusal(502, "Bad Gateway"),
    ]
    assert [one.text for one in await answer_with("Once.", stage, bots, platform)] == ["Once."]
    assert "again in 1 s" in caplog.text and len(platform.refused) == 2


def test_the_pace_keeps_to_each_limit():
    def times(chats):
        pace, now = RateLimiter(), 0
        for chat in chats:
            while wait := pace.claim(chat, now):
                now += wait + 1e-9
            yield now

    for chats, most, seconds in (([7] * 50, 3, 3), ([-1] * 50, 20, 60), (range(1, 100), 30, 1)):
        sent = list(times(chats))
        assert (
            seconds
            < min(late - early for early, late in zip(sent, sent[most:], strict=False))
            < 1.1 * seconds
        )


@only_here
async def test_what_is_not_for_this_bot_is_passed_over(stage, bots, platform):
    await bots.start()
    group = platform.group
    await platform.say("/status@other_bot", OPERATOR, group, mention=False)
    await platform.say("hi @ada_bot2", OPERATOR, group, mention=False)
    await platform.say(
        "hi", OPERATOR, group, **{"from": {"id": OPERATOR, "is_bot": True, "first_name": "Bot"}}
    )
    await platform.say("in a chain of replies", OPERATOR, group, message_thread_id=77)
    await platform.wrote("heard", group)
    assert [one.text for one in platform.sent] == ["heard: in a chain of replies"]


@only_here
async def test_an_album_is_one_turn(stage, bots, platform):
    await bots.start()
    stage.will("Two dots.")
    await platform.say("compare", file=File("", PNG, kind="photo"), media_group_id="1")
    await platform.say("", file=File("", PNG + b"2", kind="photo"), media_group_id="1")
    await platform.wrote("Two dots.")
    (event,) = await stage.events("message")
    assert event["text"] == "compare" and len(event["images"]) == 2


@only_here
async def test_a_reply_follows_a_group_that_became_a_supergroup(bots, platform):
    await bots.start()
    platform.migrated[-5] = -1005
    await platform.say("hello", OPERATOR, -5)
    await platform.wrote("heard", -1005)
