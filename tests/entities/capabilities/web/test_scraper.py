import json

import pytest

from entities.capabilities.web import soup
from entities.capabilities.web.child import Declined
from entities.capabilities.web.tools.scraper import Scrape

SHOP = """<html><head><title>Café</title><base href="/shop/"><script>var secret</script></head><body>
<h1>Me<b>nu</b></h1><!-- hidden --><ul id="menu"><li class="item hot" data-id="1"><a href="tea">Tea</a></li><li
class="item">Green
  juice</li><li>Water</li></ul><img src="cup.png" alt="Cup"></body></html>"""


def act(action, content=SHOP, parser="html.parser", **arguments):
    """What the child does, without the cost of starting one."""
    call = Scrape(action=action, content=content, parser=parser, **arguments).model_dump()
    return soup._answer(call | {"charset": "utf-8"}, content.encode())


def elements(action, **arguments):
    return json.loads(act(action, **arguments))["elements"]


async def test_a_site_is_refused_until_allowed_then_scraped_and_kept_out_of_the_log(
    stage, use, website, allow_loopback, caplog
):
    caplog.set_level("INFO", "entities")
    url = website.page("/", SHOP.encode("cp1252"), kind="text/html; charset=windows-1252")
    await stage.declare(grants=["scraper"])
    await use("scraper", fails=True, action="scrape_url", url=url)
    assert [event["gate"] for event in await stage.events("refusal")] == ["network"]
    assert not website.requests

    await allow_loopback()
    heading, found = (await use("scraper", action="scrape_url", url=url)).split("\n\n")
    assert heading == f"url: {url}\nstatus: 200"
    assert json.loads(found) == {
        "title": "Café",
        "text": "Café\nMenu\nTea\nGreen juice\nWater",
        "links": [{"text": "Tea", "href": f"{url}shop/tea"}],
        "images": [{"alt": "Cup", "src": f"{url}shop/cup.png"}],
    }
    assert url in (await stage.events("tool_result"))[-1]["text"] and url not in caplog.text
    assert "status: 404" in await use("scraper", fails=True, action="parse", url=url + "gone")
    picture = website.page("/cup", b"\x89PNG", kind="image/png")
    assert "image/png, not HTML" in await use("scraper", fails=True, action="parse", url=picture)

    items = "".join(f"<item><pubDate>jüne {number}</pubDate></item>" for number in range(2000))
    feed = f'<?xml version="1.0" encoding="ISO-8859-1"?><rss>{items}</rss>'.encode("latin-1")
    asked = {"url": website.page("/feed", feed, kind="application/rss+xml"), "action": "extract_text"}
    asked["find_params"] = {"name": "pubDate", "limit": 2000}
    first = await use("scraper", **asked)
    assert '"matched": 2000, "listed": 2000, "elements": ["jüne 0", ' in first
    requests = len(website.requests)
    assert "jüne 1000" in await use("scraper", **asked, offset=int(first.rpartition("offset=")[2][:-2]))
    assert len(website.requests) == requests


async def test_a_fragment_has_its_tags_closed_and_gets_no_wrapper(stage, use):
    await stage.declare(grants=["scraper"])
    found = await use("scraper", action="extract_text", content="<li>a<li>b", find_params={"name": "li"})
    assert json.loads(found)["elements"] == ["a", "b"]
    cleared = [{"action": "clear", "target": "b"}]
    assert await use("scraper", action="modify", content="<b>a</b>", modifications=cleared) == "<b></b>"


async def test_xml_entities_read_no_file_and_do_not_multiply(stage, use, tmp_path):
    (tmp_path / "private").write_text("not for the model")
    laughs = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    await stage.declare(grants=["scraper"])
    for entities in (f'<!ENTITY e12 SYSTEM "file://{tmp_path}/private">', laughs):
        document = f'<?xml version="1.0"?><!DOCTYPE a [{entities}]><a>&e12;</a>'
        text = await use("scraper", fails=True, action="extract_text", content=document)
        assert text.startswith("This is not well-formed XML") and "not for the model" not in text


@pytest.mark.parametrize(
    "document",
    [
        '\r\n <?xml version="1.0"?><a>é &amp; b</a>',
        '\ufeff<?xml version="1.0" encoding="ISO-8859-1"?><a><![CDATA[é & b]]></a>',
        '<!DOCTYPE a [<!ENTITY e "é">]><a>&e; &amp; b</a>',
        "<dc:title>é &amp; b</dc:title>",
    ],
)
def test_xml_loses_no_text(document):
    assert act("extract_text", document, "xml") == "é & b"


@pytest.mark.parametrize(
    ("wanted", "texts"),
    [
        ({"name": "LI", "limit": 2}, ["Tea", "Green juice"]),
        ({"class_": "hot"}, ["Tea"]),
        ({"attrs": {"data-id": True}}, ["Tea"]),
        ({"selector": "#menu > .item", "string": "Green juice"}, ["Green juice"]),
        ({"name": "script"}, ["var secret"]),
        ({"name": "table"}, []),
    ],
)
def test_finding(wanted, texts):
    assert elements("extract_text", find_params=wanted) == texts


def test_attributes_and_markup():
    link = {"name": "a", "attrs": {"href": "tea"}}
    assert elements("extract_attrs", find_params={"name": "a"}) == [link]
    assert elements("find", find_params={"name": "a"}) == [
        link | {"text": "Tea", "html": '<a href="tea">Tea</a>'}
    ]
    assert act("parse", "<p>a<i>b") == "<p>\n a\n <i>\n  b\n </i>\n</p>\n"
    assert act("extract_text", "<pre>a\nb</pre><table><tr><td>c</td><td>d</td></tr>") == "a\nb\nc d"


@pytest.mark.parametrize(
    ("element", "direction", "names"),
    [
        ("a", "parent", "li"),
        ("a", "parents", "li ul body html"),
        ("ul", "children", "li li li"),
        ("ul", "descendants", "li a li li"),
        ("h1", "next_sibling", "ul"),
        ("h1", "next_siblings", "ul img"),
        ("img", "previous_sibling", "ul"),
        ("img", "previous_siblings", "ul h1"),
        ("html", "parent", ""),
    ],
)
def test_navigating(element, direction, names):
    found = elements("navigate", navigation={"element": element, "direction": direction})
    assert [each["name"] for each in found] == names.split()


@pytest.mark.parametrize("parser", ["html.parser", "xml"])
@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"action": "append", "content": "x<i>y</i>"}, '<b k="v">1x<i>y</i></b>'),
        ({"action": "insert", "content": "x<i>y</i>"}, '<b k="v">x<i>y</i>1</b>'),
        ({"action": "replace", "content": "x<i>y</i>"}, "x<i>y</i>"),
        ({"action": "replace", "content": ""}, ""),
        ({"action": "remove"}, ""),
        ({"action": "unwrap"}, "1"),
        ({"action": "set_attrs", "attrs": {"k": None, "n": "<"}}, '<b n="&lt;">1</b>'),
    ],
)
def test_modifying(parser, change, changed):
    result = act(
        "modify", '<p><b k="v">1</b>.<b k="v">1</b></p>', parser, modifications=[change | {"target": "b"}]
    )
    assert result.endswith(f"<p>{changed}.{changed}</p>")


def test_what_cannot_be_done_is_named():
    with pytest.raises(Declined, match="not a CSS selector"):
        act("find", find_params={"selector": "a["})
    with pytest.raises(Declined, match="No element matches 'table'"):
        act("modify", modifications=[{"action": "clear", "target": "table"}])
    with pytest.raises(Declined, match="not well-formed XML"):
        act("parse", "just words", "xml")
    with pytest.raises(Declined, match=r"Line 2: .*nbsp"):
        act("parse", "<a>\n&nbsp;</a>", "xml")
    with pytest.raises(Declined, match="too large"):
        act("find", "<div>" * 100 + "x" * 100_000, find_params={"name": "div"})
    with pytest.raises(ValueError, match="navigate needs navigation"):
        act("navigate")
    with pytest.raises(ValueError, match="either url or content"):
        act("parse", url="https://open.test")
