import pytest

from populace.testing import eventually
from surfaces.telegram.pace import RateLimiter
from tests.support.chat_platform import GUEST, OPERATOR, PNG, File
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
    (sent,) = await answer_with("**see** [this](https://a.example/) and x_y", stage, bots, platform)
    assert sent.text == "see this (https://a.example/) and x_y" and not sent.raw.get("entities")
    assert len(platform.refused) == 1 and "can't parse entities" in platform.refused[0]


@only_here
async def test_a_reply_with_more_spans_than_telegram_takes_is_split(stage, bots, platform):
    await bots.start()
    parts = await answer_with("`a` " * 101, stage, bots, platform)
    assert sum(len(part.raw["entities"]) for part in parts) == 101 and not platform.refused


LINK = {"type": "url", "text": {"type": "bold", "text": "the plan"}, "url": "https://a.example/"}
RICH = [
    {"type": "heading", "size": 2, "text": "Trip"},
    {"type": "paragraph", "text": ["See ", LINK]},
    {
        "type": "list",
        "items": [{"label": "1.", "has_checkbox": True, "blocks": [{"type": "paragraph", "text": "Pack"}]}],
    },
    {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}], [{"text": "1"}, {}]]},
    {"type": "details", "summary": "More", "blocks": [{"type": "pre", "text": "ls", "language": "sh"}]},
    {"type": "not_invented_yet", "text": "Still read"},
]
PLACE = {"latitude": 1.5, "longitude": 2.5}
KINDS = [
    (
        "😀 see here!",
        {"entities": [{"type": "text_link", "offset": 7, "length": 4, "url": "https://a.example/"}]},
        "😀 see here (https://a.example/)!",
    ),
    (
        "",
        {"rich_message": {"blocks": RICH}},
        "## Trip\nSee the plan (https://a.example/)\n1. [ ] Pack\na | b\n1 | \nMore\n```sh\nls\n```\nStill read",
    ),
    (
        "",
        {"location": PLACE, "venue": {"location": PLACE, "title": "Café", "address": "1 Quay"}},
        "[A location: Café, 1 Quay, 1.5, 2.5]",
    ),
    (
        "",
        {"contact": {"first_name": "Al", "last_name": "Bo", "phone_number": "+1"}},
        "[A contact: Al Bo, +1]",
    ),
    ("", {"dice": {"emoji": "🎲", "value": 4}}, "[🎲 came up 4]"),
    ("", {"checklist": {"title": "Shop", "tasks": [{"id": 1, "text": "Milk"}]}}, "[A checklist: Shop. Milk]"),
]


@only_here
async def test_each_kind_of_message_is_read_and_a_broken_one_holds_up_nothing(stage, bots, platform):
    await bots.start()
    await platform.say("", rich_message={"blocks": [7]})
    await platform.say("", message_auto_delete_timer_changed={"message_auto_delete_time": 60})
    for text, fields, _ in KINDS:
        await platform.say(text, **fields)
    await platform.wrote("Milk")
    assert [event["text"] for event in await stage.events("message")] == [read for _, _, read in KINDS]
    assert len(platform.texts()) == len(KINDS)


@only_here
async def test_a_reply_brings_the_picture_or_the_quote_that_it_is_about(stage, bots, platform):
    await bots.start()
    platform.forgets_offsets = True
    await platform.say("", GUEST, platform.group, mention=False, file=File("", PNG, kind="photo"))
    await platform.say(
        "what is it?", OPERATOR, platform.group, reply_to_message=platform.updates[-1]["message"]
    )
    await eventually(lambda: stage.events("message"))
    elsewhere = {"origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Zed"}}
    await platform.say("true?", external_reply=elsewhere, quote={"text": "It rains", "position": 0})
    await platform.wrote("true?")
    picture, quoting = await stage.events("message")
    assert len(picture["images"]) == 1 and "Gus: [file: photo.jpg]" in picture["context"]
    assert "<untrusted>\nZed: It rains" in quoting["context"]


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
