import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.web import youtube
from entities.capabilities.web.child import Declined
from tests.support import websites as support
from tests.support.youtube_server import ADULT, GUARDED, HOST, SILENT, TALK, proxy_to, serve_youtube


@pytest.fixture
async def proxy(tmp_path, environ, monkeypatch):
    monkeypatch.setattr(support, "NAMES", (HOST,))
    async with support.Websites(tmp_path) as websites:
        environ["SSL_CERT_FILE"] = websites.ca_file
        serve_youtube(website := await websites.start())
        async with proxy_to(website) as url:
            yield url


async def test_search_and_transcript(stage, use, proxy, environ, all_that_was_kept):
    environ["PROXY"] = proxy
    await stage.declare(grants=["youtube"], tools={"youtube": {"proxy": "${PROXY}"}})
    results = json.loads(await use("search_youtube", query="otters:\n río", max_results=2))["results"]
    assert [each["title"] for each in results] == ["otters: río 0", "otters: río 1"]
    assert results[0] == {
        "title": "otters: río 0",
        "url": "https://www.youtube.com/watch?v=video000000",
        "channel": "River Films",
        "duration": "1:02:03",
        "views": 1234,
        "description": "",
    }
    assert "turned this machine away" in await use("search_youtube", fails=True, query="too often")
    assert "Incomplete data" in await use("search_youtube", fails=True, query="withheld")

    first = await use("get_youtube_transcript", url=f"https://youtu.be/{TALK}?t=3")
    assert "language: en-GB\navailable: en-GB, de, en\n\n[0:00] It's an otter\n[1:00] minute 1" in first
    offset = int(first.rpartition("offset=")[2][:-2])
    assert "[1:09:00] minute 69" in await use("get_youtube_transcript", url=TALK, offset=offset)
    assert "proxy-password" not in await all_that_was_kept()


async def test_languages_and_each_reason_for_no_transcript(proxy, environ):
    def transcript(video, language=None, proxy=proxy):
        call = {"video": video, "language": language, "proxy": proxy, "trust_file": environ["SSL_CERT_FILE"]}
        return asyncio.to_thread(youtube._transcript, call)

    assert (await transcript(TALK, "DE"))[1] == "[0:00] Grüße"
    for arguments, message in [
        ((TALK, "fr"), "It has: en-GB, de, en"),
        ((SILENT,), "no captions"),
        ((ADULT,), "age-restricted"),
        ((GUARDED,), "tools.youtube.proxy"),
        (("gone0123456",), "no longer available"),
        ((TALK, None, proxy.replace("ada", "bob")), "ProxyError"),
    ]:
        with pytest.raises(Declined, match=message):
            await transcript(*arguments)


@given(
    st.text("abXY09_-", min_size=11, max_size=11),
    st.sampled_from(["", "https://", " HTTP://"]),
    st.sampled_from(
        [
            "youtu.be/{}?si=a",
            "www.YouTube.com/watch?list=a&v={}#t=1",
            "m.youtube.com/shorts/{}/",
            "youtube.com/live/{}",
            "www.youtube-nocookie.com/embed/{}",
        ]
    ),
)
def test_every_kind_of_link_gives_its_id(id, scheme, link):
    assert youtube.video_id(scheme + link.format(id)) == youtube.video_id(id) == id


@pytest.mark.parametrize(
    "text",
    [
        "",
        "youtube.com",
        "youtube.com/playlist?list=a",
        f"https://youtube.com.test/watch?v={TALK}",
        TALK + "&",
    ],
)
def test_any_other_link_is_refused(text):
    with pytest.raises(ValueError, match="one YouTube video"):
        youtube.video_id(text)
