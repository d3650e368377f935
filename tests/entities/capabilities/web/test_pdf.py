import re
import zlib
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import NameObject, StreamObject

from entities.base import attachments
from entities.capabilities.web import pdf
from entities.capabilities.web.child import Declined
from populace.testing import calls
from tests.support.image_servers import png
from tests.support.pdfs import document


def rewritten(data, change):
    writer, output = PdfWriter(clone_from=BytesIO(data)), BytesIO()
    change(writer)
    writer.write(output)
    return output.getvalue()


def locked(password):
    return rewritten(
        document("Inside"), lambda writer: writer.encrypt(password, "owner", algorithm="AES-128")
    )


def read(data, pages="", password=""):
    """What the child does, without the cost of starting one."""
    return "".join(pdf._answer({"pages": pages, "password": password, "room": 10_000}, data))


async def test_from_the_workspace_the_chat_and_the_web(stage, use, website, allow_loopback, tmp_path):
    data = document("Señor Otter", "word " * 3000, "Third", "Fourth")
    (tmp_path / "w").mkdir()
    (tmp_path / "w" / "a.pdf").write_bytes(data)
    (tmp_path / "outside.pdf").write_bytes(data)
    execution = {"allow_local": True, "workspace_dir": str(tmp_path / "w")}
    await stage.declare(grants=["pdf"], tools={"execution": execution})
    assert await use("read_pdf", path="a.pdf") == (
        'title: Río report\npages: 1 of 4\nFor the pages after these, call again with pages="2-4".\n\n'
        "--- Page 1 ---\nSeñor Otter"
    )
    assert "outside the workspace" in await use("read_pdf", fails=True, path="../outside.pdf")

    file = attachments.keep(stage.site.home.folder("ada"), "ann", "a.pdf", data)
    long = await use("read_pdf", id=file.id, pages="2-4")
    assert 'pages="3-4"' in long and "call again with offset=" in long

    url = website.page("/a.pdf", data, kind="application/pdf")
    assert "not at a public address" in await use("read_pdf", fails=True, url=url)
    await allow_loopback()
    assert (await use("read_pdf", url=url, pages=4)).endswith("4 of 4\n\n--- Page 4 ---\nFourth")

    stage.will(calls("read_pdf", path="a.pdf"))
    guest = await stage.headers_of("guest")
    await stage.http.post("/api/entities/ada/messages", json={"text": "read it"}, headers=guest)
    assert (await stage.question())["tool"] == "read_pdf"


async def test_a_password_is_asked_for_and_not_logged(stage, use):
    await stage.declare(grants=["pdf"])
    file = attachments.keep(stage.site.home.folder("ada"), "ann", "a.pdf", locked("sésame"))
    assert "protected by a password" in await use("read_pdf", fails=True, id=file.id)
    assert "Inside" in await use("read_pdf", id=file.id, password="sésame")
    assert not re.search("(é|00e9)same", str(await stage.events()))


def test_scans_blanks_and_restrictions():
    text = read(document("Words", png(8, 8), ""))
    assert "does no OCR" in text
    assert text.endswith(
        "Page 2 ---\n[No text, only a picture: probably a scan.]\n\n--- Page 3 ---\n[No text.]"
    )
    assert "Inside" in read(locked(""))
    assert 'pages="51-60"' in read(document(*["a"] * 60))


def test_a_page_that_unpacks_without_end_costs_only_itself():
    def swell(writer):
        packer, stream = zlib.compressobj(1), StreamObject()
        stream.set_data(b"".join(packer.compress(b" " * 2**20) for _ in range(80)) + packer.flush())
        stream[NameObject("/Filter")] = NameObject("/FlateDecode")
        writer.pages[0][NameObject("/Contents")] = writer._add_object(stream)

    text = read(rewritten(document("One", "Two"), swell))
    assert "damaged or too large" in text and text.endswith("Two")


def test_what_cannot_be_read_is_named():
    for data, arguments, message in [
        (b"", {}, "empty"),
        (b"<html>Sign in</html>", {}, "not a PDF"),
        (document("One")[:300], {}, "damaged"),
        (document("One"), {"pages": "2-"}, "last page is 1"),
        (locked("right"), {"password": "wrong"}, "does not open"),
    ]:
        with pytest.raises(Declined, match=message):
            read(data, **arguments)


@given(st.sets(st.integers(1, 30), min_size=1).map(sorted))
def test_the_pages_to_read_on_are_understood_again(pages):
    assert pdf.chosen(pdf.spelled(pages), 30) == pages


def test_ranges():
    assert pdf.chosen(" 7 , 2 – 3,2,9-9999999", 10) == [2, 3, 7, 9, 10]
    assert pdf.chosen("All", 2) == [1, 2]
    for bad in ("0", "3-1", "-2", "1,,2", "one", "1-2-3", "2-0"):
        with pytest.raises(ValueError, match="counted from 1"):
            pdf.ranges_in(bad)


@given(st.text("0123-–, a٣", max_size=8))
def test_any_ranges_give_pages_of_the_document_or_a_reason(text):
    try:
        pages = pdf.chosen(text, 12)
    except (ValueError, Declined) as error:
        assert str(error).startswith(("expected pages", "There is no page"))
    else:
        assert pages and pages == sorted(set(pages) & set(range(1, 13)))
