"""What the bridge does for the console, with no browser."""

import asyncio
import itertools
import sys
import threading
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.api import access
from entities.base.errors import TooMany
from entities.tools.family import Family, family_names
from populace import sign_in
from populace.commands import console
from surfaces.bridge.routes.console import FOLDER, MAX_MARKDOWN_CHARS
from surfaces.console.markdown import MAX_DEPTH, Element, parse

TAGS = {
    *("p", "br", "hr", "pre", "code", "a", "span", "em", "strong", "s", "blockquote", "ul", "ol", "li"),
    *("table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6"),
}
PIECES = [
    *("*", "**", "~~", "`", "```", "\n", "\n\n", "> ", "- ", "3. ", "# ", "a|b\n-:|-\n", "x", " "),
    *("[", "![", "](", ")"),
    *("[a](", "<", ">", "<script>", "javascript:x", "https://a.example", "data:image/png;base64,", "//a", "&#106;"),
]  # fmt: skip


def elements(nodes, depth=1):
    for node in nodes:
        if isinstance(node, Element):
            yield node, depth
            yield from elements(node.children, depth + 1)


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_markdown_holds_only_harmless_elements(text):
    for element, _ in elements(parse(text)):
        assert element.tag in TAGS
        assert element.attributes.keys() <= {"href", "start", "align", "value"}
        assert element.attributes.get("href", "https://").startswith("https://")


def test_markdown_is_only_so_deep():
    found = list(elements(parse("*a " * 2000 + "core" + " a*" * 2000)))
    assert max(depth for _, depth in found) == MAX_DEPTH
    assert "core" in str(found[-1])


async def test_too_much_markdown_is_refused(stage):
    response = await stage.http.post("/api/markdown", json={"texts": ["a" * MAX_MARKDOWN_CHARS, "a"]})
    assert response.status_code == 413


async def test_a_token_has_only_its_share_of_the_cpu_for_markdown(stage, monkeypatch):
    monkeypatch.setattr(access, "thread_time", itertools.count(step=4).__next__)  # each request takes 4 s
    await stage.declare()
    guest, player = await stage.headers_of("guest"), await stage.headers_of("player")

    async def statuses(count, headers=None):
        asked = (
            stage.http.post("/api/markdown", json={"texts": ["*a*"]}, headers=headers) for _ in range(count)
        )
        return sorted(response.status_code for response in await asyncio.gather(*asked))

    assert await statuses(5, guest) == [200, 200, 200, 429, 429]
    assert await statuses(1, player) + await statuses(5) == [200] * 6
    stage.skip(60)
    assert await statuses(1, guest) == [200]


async def test_hanging_up_does_not_dodge_the_share(site, monkeypatch):
    monkeypatch.setattr(access, "thread_time", itertools.count(step=access.CPU_SECONDS_PER_MINUTE).__next__)
    door, begun, may_end = access.Access(site), threading.Event(), threading.Event()
    first = asyncio.create_task(door.compute(access.NOBODY, lambda: (begun.set(), may_end.wait(60))))
    await asyncio.to_thread(begun.wait, 60)
    first.cancel()
    second = asyncio.create_task(door.compute(access.NOBODY, list))
    await asyncio.wait([first])
    may_end.set()
    with pytest.raises(TooMany):
        await second


async def test_only_the_consoles_own_files_are_open_and_to_no_other_site(stage):
    async with httpx.AsyncClient(base_url=stage.url, trust_env=False) as anyone:
        assets = [f"/console/{file.relative_to(FOLDER)}" for file in FOLDER.glob("[a-z]*/*")]
        for path in ["/", *assets]:
            response = await anyone.get(path)
            assert response.status_code == 200, path
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        for path in ("core/none.js", "%2E/markdown.py", "core/..%2Fmarkdown.py"):
            assert (await anyone.get(f"/console/{path}")).status_code == 404
        asking = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
        preflight = await anyone.options("/api/tokens", headers=asking)
        assert "Access-Control-Allow-Origin" not in preflight.headers


@pytest.mark.on_both_stores
async def test_the_overview_and_whose_conversations_are_listed(stage):
    await stage.declare()
    guest = await stage.headers_of("guest")
    await stage.send("Mine", conversation="desk")
    await stage.api("POST", "/api/entities/ada/pause")
    await stage.http.post("/api/entities/ada/messages", json={"text": "Theirs", "id": "m"}, headers=guest)

    overview = await stage.api("GET", "/api/overview", entities="ada,gone")
    assert (overview["total"], overview["awake"], list(overview["entities"])) == (1, 1, ["ada"])
    assert overview["entities"]["ada"]["spend"]["tokens"] == overview["spend"]["tokens"] > 0
    assert overview["entities"]["ada"]["reasons"][0]["code"] == "paused"

    async def read(path, headers=None):
        return (await stage.http.get(f"/api/entities/ada/{path}", headers=headers)).json()

    for headers, names in ((None, ["desk", "main"]), (guest, ["main"])):
        assert [it["conversation"] for it in (await read("conversations", headers))["conversations"]] == names
    assert (await read("inbox", guest))["messages"] == [{"id": "m", "text": "Theirs", "files": []}]
    assert (await read("inbox"))["messages"] == (await read("inbox?message=m"))["messages"] == []
    assert (await read("inbox?person=someone", guest))["error"]["code"] == "NOT_OPERATOR"


@pytest.mark.on_both_stores
async def test_yaml_comes_back_as_it_was_and_overwrites_nothing_unseen(stage):
    path = "/api/entities/ada/yaml"
    before = await stage.declare(values=["no", "1.10", "true", "null", " a: b ", "two\nlines \n", "${X}"])
    source = await stage.api("GET", path)
    await stage.api("PUT", path, {"text": source["text"].replace("\n", "\r\n"), "version": source["version"]})
    assert (await stage.api("GET", "/api/entities/ada"))["declaration"] == before["declaration"]

    await stage.declare(name="Changed")
    for body, status in (
        ({"text": "name: Ada", "version": source["version"]}, 412),
        ({"text": "name: Ada"}, 409),
        ({"text": "name: [", "version": "x"}, 400),
        ({"text": "", "version": "x"}, 400),
    ):
        assert (await stage.http.put(path, json=body)).status_code == status
    assert (await stage.api("GET", "/api/entities/ada"))["name"] == "Changed"


async def test_features_come_from_the_families_each_time(stage, folder, monkeypatch, environ):
    def lacks(entity, secrets):
        return None if secrets.find("CLOCK") else "Set CLOCK."

    monkeypatch.setattr(
        "entities.capabilities.time.tools.current_time.FAMILY", Family("A clock.", lacks=lacks, extra="clock")
    )
    await stage.declare(grants=["current_time"])

    async def clock(**params):
        families = {it["name"]: it for it in (await stage.api("GET", "/api/features", **params))["families"]}
        assert list(families) == family_names()
        return [families["current_time"][key] for key in ("status", "lacks", "extra", "granted")]

    assert await clock() == ["lacking", "Set CLOCK.", "clock", True]
    environ["CLOCK"] = "1"
    assert await clock(entity="bob") == ["ready", None, "clock", False]


async def test_the_link_is_printed_to_a_terminal_or_on_request_but_never_to_a_log(stage, monkeypatch, capsys):
    monkeypatch.setenv("POPULACE_HOME", str(stage.site.home.root))
    monkeypatch.setenv("POPULACE_URL", stage.url)
    monkeypatch.delenv("POPULACE_TOKEN", raising=False)
    link = f"{stage.url}/#token={stage.token}"
    await asyncio.to_thread(console.command)
    assert capsys.readouterr().out == f"{link}\n"
    assert stage.token not in sign_in.announcement(stage.url)
    with monkeypatch.context() as terminal:
        terminal.setattr(sys, "stdout", SimpleNamespace(isatty=lambda: True))
        assert sign_in.announcement(stage.url) == f"Console: {link}"
