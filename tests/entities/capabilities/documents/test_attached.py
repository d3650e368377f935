import json
import sys
from base64 import b64decode, b64encode
from datetime import date
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from PIL import Image

from cluster.scripted import Step
from entities.base import pictures
from entities.base.errors import UserError
from entities.capabilities.documents.reading import text_of
from tests.support.pictures import picture


def saved(document, *arguments, **options):
    document.save(file := BytesIO(), *arguments, **options)
    return file.getvalue()


def word(*paragraphs):
    import docx

    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return saved(document)


def excel():
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    for row in (["Name", "Due", "Sum"], ["Müller", date(2027, 2, 5), 12.5]):
        (book["Bills"] if "Bills" in book else book.create_sheet("Bills")).append(row)
    return saved(book)


def powerpoint():
    import pptx

    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Plan für 2027", "Speak slowly"
    return saved(deck)


def pdf():
    from fpdf import FPDF

    document = FPDF()
    document.add_page()
    document.set_font("helvetica")
    document.cell(text="The rent is due on Friday.")
    return bytes(document.output())


def zipped(parts):
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file.getvalue()


def attached(name, data):
    return [{"name": name, "data": b64encode(data).decode()}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Name;Ort\r\nMüller;Bonn\r\n", each) for each in ("cp1252", "utf-8", "utf-8-sig", "utf-16")),
        ("id,name\r\n" + "1,Smith\r\n" * 3000 + "2,Müller\r\n", "cp1252"),
        ("Article;Prix\r\nCafé crème;3,50 €\r\n", "cp1252"),
        ("nombre,ciudad\r\nJosé Muñoz,Málaga\r\n", "cp1252"),
        ("item,price\r\nTea,£3\r\n", "cp1252"),
        ("It’s “fine” – thanks\r\n", "cp1252"),
        ("navn,by\r\nSøren,Århus\r\n", "cp1252"),
        ("nome,cidade\r\nJoão,São Paulo\r\n", "cp1252"),
        ("Имя;Город\r\nИван Петров;Москва\r\nАнна Смирнова;Казань\r\n", "cp1251"),
        ("名前,住所\r\n山田さん,東京都のマンション\r\n", "cp932"),
    ],
    ids=lambda value: ascii(value[:12]),
)
async def test_text_is_read_as_windows_and_excel_save_it(text, encoding):
    assert await text_of(text.encode(encoding), 100_000) == text


@pytest.mark.parametrize(
    ("make", "parts"),
    [
        (lambda: word("Grüße", "aus Bonn"), ["Grüße\n\naus Bonn"]),
        (excel, ["Cover", "Bills", "| Müller | 2027-02-05 | 12.5 |"]),
        (powerpoint, ["Plan für 2027", "Speak slowly"]),
        (pdf, ["The rent is due on Friday."]),
    ],
)
async def test_a_document_is_read(make, parts):
    text = await text_of(make(), 1000)
    assert all(part in text for part in parts), text


def too_large_unpacked():
    with ZipFile(BytesIO(word("a"))) as archive:
        return zipped(
            {name: archive.read(name) for name in archive.namelist()} | {"word/document.xml": b" " * 2**28}
        )


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: zipped({"a.txt": "a"}), "an archive"),
        (lambda: word("a")[:5000], "damaged"),
        (word, "holds no text"),
        (too_large_unpacked, "too large once unpacked"),
        (lambda: bytes(range(256)), "not text"),
    ],
)
async def test_what_cannot_be_read_has_a_reason(make, reason):
    with pytest.raises(UserError, match=reason):
        await text_of(make(), 1000)


@pytest.mark.parametrize("kind", ["JPEG", "HEIF"])
def test_a_phones_photo_is_scaled_and_turned_upright(kind):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    (exif := Image.Exif())[0x0112] = 6
    photo = Image.effect_noise((4000, 3000), 30) if kind == "JPEG" else Image.new("RGB", (400, 300))
    data = saved(photo, kind, exif=exif.tobytes(), quality=70)
    seen = pictures.read(data)
    assert seen.media_type == "image/jpeg" and len(b64decode(seen.data)) < pictures.MAX_BYTES
    assert Image.open(BytesIO(b64decode(seen.data))).size == ((1500, 2000) if kind == "JPEG" else (300, 400))


def test_a_picture_that_cannot_be_read_has_a_reason(monkeypatch):
    with pytest.raises(UserError, match="cut short"):
        pictures.read(picture((500, 500))[:200])
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match="extra `heic`"):
        pictures.read(b"\0\0\0\x18ftypheic")
    assert pictures.read(b"BMI,age\n22,31\n" * 10) is None


async def test_the_model_and_the_person_are_told_why_a_file_was_not_read(stage):
    await stage.declare()
    stage.will("Sorry.")
    files = attached("a.zip", zipped({"a": "a"})) + attached("b.csv", "Müller;Bonn".encode("cp1252"))
    assert (await stage.send(files=files))["reply"] == "Sorry."
    asked = stage.model.requests[0]["messages"][-1]["content"]
    assert "You can't see what is in it. It is an archive" in asked and "Müller;Bonn" in asked
    (notice,) = await stage.events("notice")
    assert notice["text"].startswith("a.zip was kept, but not read. It is an archive")


async def test_a_long_document_is_cut_and_can_be_read_on(stage):
    await stage.declare(grants=["documents"])

    async def read_on(request):
        (received,) = await stage.events("message")
        return Step(calls=[("read_document", {"id": received["files"][0]["id"], "offset": 16_000})])

    stage.will(read_on, "Done.")
    await stage.send(files=attached("long.docx", word("word " * 3300, "The end")))
    first = json.dumps(stage.model.requests[0])
    assert "Only the first 16,000 characters" in first and "The end" not in first
    (result,) = await stage.events("tool_result")
    assert "The end" in result["text"]


async def test_what_is_left_out_of_a_document_is_named():
    import docx
    import openpyxl

    document, book = docx.Document(), openpyxl.Workbook()
    document.add_paragraph("Body")
    document.sections[0].header.paragraphs[0].text = "Draft"
    for row in ([1, "=A1*2"], [2, 3]):
        book.active.append(row)
    book.active.row_dimensions[2].hidden = True
    assert (await text_of(saved(document), 1000)).startswith("[Not shown: its headers and footers.]")
    assert "its hidden rows and columns; formulas" in await text_of(saved(book), 1000)
    assert "Not shown" not in await text_of(word("Body"), 1000) + await text_of(excel(), 1000)
    assert await text_of("name,town\nMüller,Bonn\n".encode("utf-16-le"), 1000) == "name,town\nMüller,Bonn\n"


async def test_the_largest_file_gets_through_the_bridge(stage):
    await stage.declare()
    stage.will("Long.")
    assert (await stage.send(files=attached("a.txt", b"a line\n" * 2_850_000)))["reply"] == "Long."


@pytest.mark.parametrize(
    ("role", "trusted", "status"),
    [("member", [], "done"), ("guest", [], "waiting"), ("guest", ["documents"], "done")],
)
async def test_who_reads_a_document_in_the_workspace_unasked(stage, role, trusted, status):
    await stage.declare(grants=["documents"], approval={"trusted": trusted})
    stage.will(Step(calls=[("read_document", {"path": "a.docx"})]), "Done.")
    body = {"text": "Read it.", "wait": 30 if status == "done" else 2}
    sent = await stage.http.post(
        "/api/entities/ada/messages", json=body, headers=await stage.headers_of(role)
    )
    assert sent.json()["status"] == status
