"""Coverage-guided fuzzing of our own parsers: `python -m tests.fuzz TARGET SECONDS`. Needs `pip install atheris`.

A parser may refuse its input with its own error. Any other error, two seconds on one input, or 2 GiB ends the run,
and the input is saved in .cache/fuzz. Make it a test.
"""

import sys
import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import atheris

with atheris.instrument_imports(include=["entities", "surfaces"], enable_loader_override=False):
    from entities.base.errors import ToolError, UserError
    from entities.base.messages import Request
    from entities.capabilities.archive import format, unpacking
    from entities.capabilities.execution.tools.files import patch
    from entities.capabilities.mcp import pasted
    from entities.capabilities.time.moments import parse_moment
    from entities.capabilities.time.phrases import parse_schedule
    from entities.models import markup, sse
    from entities.models.anthropic_reply import AnthropicDraft
    from entities.models.failures import Failure
    from entities.models.openai_reply import OpenAIDraft
    from entities.models.remote import _take
    from surfaces.chat import styling
    from tests.support.model_calls import Reader

NOW, ZONE = 1_774_700_000, ZoneInfo("Europe/Berlin")  # the day before clocks change
ROOT = Path(__file__).parents[1]


def times(data):
    text = data.decode(errors="ignore")
    with suppress(UserError):
        assert parse_moment(text, NOW, ZONE) > NOW
    with suppress(UserError):
        due = parse_schedule(text, NOW, ZONE).next_after(NOW, ZONE)
        assert due is None or due > NOW


def patches(data):
    diff, _, file = data.partition(b"\0")
    with suppress(ToolError):
        patch.apply(file or None, diff.decode(errors="ignore"))


def streams(data):
    whole, cut = sse.EventParser(), sse.EventParser()
    events = whole.feed(data) + whole.close()
    assert (
        events
        == [each for at in range(0, len(data), 7) for each in cut.feed(data[at : at + 7])] + cut.close()
    )
    request = Request((), ())
    for draft in (
        OpenAIDraft(request, Reader(), "m", "m"),
        AnthropicDraft(request, Reader(), "m", "m", thinking_is_spoken=True),
    ):
        with suppress(Failure):
            for event in events:
                _take(draft.take_event, event)
                draft.show()
            draft.reply().message.text.encode()
    markup.written_calls(data.decode(errors="ignore"))


def archives(data):
    with tempfile.TemporaryDirectory() as folder, suppress(UserError):
        (path := Path(folder, "archive")).write_bytes(data)
        with format.opened(path) as archive:
            unpacking.unpack(archive, Path(folder, "files"))
            format.read_manifest(archive)


def servers(data):
    with suppress(UserError):
        pasted.from_request(data)


def chats(data):
    list(styling.split(styling.styled(data.decode(errors="ignore")), 50, lambda _: True))


def small_archive():
    with ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr(format.MANIFEST, '{"format": 1}')
        archive.writestr(f"{format.FILES}a/b.txt", "text")
    return file.getvalue()


SAMPLES = {
    times: [text.encode() for text in (ROOT / "docs/entities/time.md").read_text("utf-8").split("`")[1::2]],
    patches: [b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n\0a\r\nb\r\n"],
    streams: [
        b'data: {"choices":[{"delta":{"content":"<think>a</think>b","tool_calls":[{"index":0,"id":"c",'
        b'"function":{"name":"f","arguments":"{}"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}\n\n',
        b'data: {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"\\u00e9"}}\r\n\r\n',
        b'<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>',
    ],
    archives: [small_archive()],
    servers: [
        b'{"mcpServers": {"a": {"command": "npx", "args": ["${input:x}"], "env": {"A": "$B"}}, "b": {"url": "https://a"}}}'
    ],
    chats: [
        b"# T\n\n**b** _i_ `c` [l](https://a.example)\n\n- 1\n  - 2\n\n> q\n\n|a|b|\n|-|-|\n|1|2|\n\n```py\nx\n```"
    ],
}

if __name__ == "__main__":
    name, seconds = sys.argv[1:]
    (target,) = [each for each in SAMPLES if each.__name__ == name]
    (corpus := ROOT / ".cache/fuzz" / name).mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(SAMPLES[target]):
        (corpus / f"sample{number}").write_bytes(sample)
    limits = [f"-max_total_time={seconds}", "-timeout=2", "-rss_limit_mb=2048", f"-artifact_prefix={corpus}-"]
    atheris.Setup([name, str(corpus), *limits], target)
    atheris.Fuzz()
