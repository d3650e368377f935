import json
from base64 import b64encode

import pytest
from hypothesis import given
from mcp.types import CallToolResult

from entities.base.messages import Image
from entities.capabilities.mcp.results import KEPT_FILES, Attachment, Outcome, as_result, read_outcome
from entities.capabilities.mcp.stdio import _parse
from tests.entities.capabilities.documents.test_attached import word
from tests.support.fuzzing import changed

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
async def answer(fleet, remote):
    await fleet.share(s={"url": remote.url})
    return lambda **result: fleet.call("mcp_s_answer", **result)


async def test_an_image_alone_is_passed_on_as_what_it_really_is(answer):
    result = await answer(content=[{"type": "image", "data": PNG, "mimeType": "image/jpeg"}])
    assert result.images == (Image("image/png", PNG),)
    assert result.content == "[Image 1 is attached.]"


async def test_what_no_model_takes_is_saved_as_a_file(answer, site):
    result = await answer(
        content=[{"type": "image", "data": b64encode(b"<svg/>").decode(), "mimeType": "image/svg+xml"}]
    )
    (file,) = (site.home.folder("ada") / "mcp").iterdir()
    assert (file.suffix, file.read_bytes(), result.images) == (".svg", b"<svg/>", ())
    assert str(file) in result.content


@pytest.mark.parametrize(
    ("result", "text", "is_error"),
    [
        ({"content": [{"type": "text", "text": "no such row"}], "isError": True}, "no such row", True),
        ({"content": [], "isError": True}, "gave no reason", True),
        ({"content": []}, "returned nothing", False),
        ({"structuredContent": {"sum": 3, "rest": None}}, '{"sum": 3, "rest": null}', False),
        (
            {"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "hi"}}]},
            "[a://b]\nhi",
            False,
        ),
        ({"content": [{"type": "resource_link", "uri": "a://b", "name": "B"}]}, "[a://b] B", False),
        ({"content": [{"type": "image", "data": "é", "mimeType": "image/png"}]}, "not valid Base64", False),
        (
            {"content": [{"type": "text", "text": "2 rows"}], "structuredContent": {"a": [1]}},
            '2 rows\n{"a": [1]}',
            False,
        ),
        ({"content": [{"type": "json", "json": 7}, "bare"]}, '{"type": "json", "json": 7}\nbare', False),
        ({"content": "text"}, "not valid MCP", True),
    ],
)
async def test_each_kind_of_answer(answer, result, text, is_error):
    answered = await answer(**result)
    assert text in answered.content
    assert answered.is_error is is_error


async def test_a_document_is_read_or_the_model_is_told_why_not(answer):
    def resource(data):
        blob = {"uri": "a://b", "blob": b64encode(data).decode(), "mimeType": "application/octet-stream"}
        return {"type": "resource", "resource": blob}

    result = await answer(content=[resource(word("The quarter went well.")), resource(b"\0\1\2\xff")])
    assert "The quarter went well." in result.content
    assert "An attachment could not be read" in result.content


def test_saved_files_do_not_pile_up(tmp_path):
    for number in range(KEPT_FILES + 5):
        result = as_result(Outcome("", (Attachment("audio/wav", bytes([number])),)), tmp_path)
    files = list(tmp_path.iterdir())
    assert len(files) == KEPT_FILES
    assert any(str(file) in result.content for file in files)


BLOCKS = [
    {"type": "text", "text": "hi"},
    {"type": "image", "data": "aGk=", "mimeType": "image/png"},
    {"type": "resource_link", "uri": "file:///a", "name": "a", "description": "An a."},
    {"type": "resource", "resource": {"uri": "file:///b", "blob": "aGk=", "mimeType": "text/plain"}},
]


@given(changed({"content": BLOCKS, "structuredContent": {"a": 1}, "isError": False}))
def test_any_line_from_a_server_is_invalid_or_gives_an_outcome(result):
    try:
        message = _parse(json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}))
        valid = CallToolResult.model_validate(message.result)
    except ValueError:
        return
    outcome = read_outcome(valid.model_dump(mode="json", by_alias=True, exclude_none=True), str)
    assert outcome.text.encode() and all(isinstance(each.media_type, str) for each in outcome.attachments)
