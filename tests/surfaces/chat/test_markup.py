from hypothesis import given
from hypothesis import strategies as st

from surfaces.chat.splitting import units
from surfaces.telegram.markup import formatted

PIECES = [
    *"*_`~|>#-[]()<\\$\n ",
    "```",
    "**",
    "||",
    "word",
    "😀",
    "](https://a.example)",
    "](tg://user?id=1)",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join).filter(str.strip))
def test_any_markdown_is_a_message_that_telegram_takes(markdown):
    text, spans = formatted(markdown)
    assert text.strip()
    for span in spans:
        assert 0 <= span.offset < span.offset + span.length <= units(text)
        assert span.url is None or span.url.startswith("https://")
