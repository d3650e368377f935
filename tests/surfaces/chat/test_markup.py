"""What an Entity sends arrives whole, on every surface."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from surfaces.chat.styling import Run, Style, plain, split, styled, units
from surfaces.console.markdown import parse
from surfaces.discord import markup as discord
from surfaces.slack import markup as slack
from surfaces.telegram import markup as telegram
from tests.support import discord_markdown, slack_blocks


def on_telegram(text):
    for span in telegram.spans(text):
        assert 0 <= span.offset < span.offset + span.length <= units(plain(text))
        assert span.url is None or span.url.startswith("https://")
    return plain(text)


SHOWN = {
    "telegram": on_telegram,
    "discord": lambda text: discord_markdown.shown(discord.written(text)),
    "slack": lambda text: slack_blocks.shown(slack.message(text)["blocks"])[0],
}


def in_a_chat(platform, text):
    return "\n".join(map(SHOWN[platform], split(text, 2000, lambda _: True)))


def in_the_console(nodes):
    return "".join(
        node
        if isinstance(node, str)
        else in_the_console(node.children) + {"br": "\n", "p": "\n\n"}.get(node.tag, "")
        for node in nodes
    )


# Arithmetic, paths, globs, shell, code and prose, as they are written with no thought of Markdown.
SHAPES = r"""
    {} {}, {}. {}: ({}) [{}] "{}" {}*{}*{} {}**{} ({})*{}*({}) {}_{}_{} __{}__ {}/__{}__.py {}.__{}__() _{} {}_ *.{}
    **/*.{} {}/*.{} {}/** *{}, **{} {}* ${}/${} ${} $${}$$ ~/{} ~{} {}~{} {}|{} {}||{}||{}
    <{}> </{}> {}<{}> <{}@{}.example> <@1> <!{}> &{}; &amp; &#35; C:\{}\*.{} \\{}\{} {}\
    \({}\) {}\_{} \{} {}[{}]({}) ![{}] [{}]: [^{}] #{} @{} :{}: {}:{}:{} {}^{} {}== -{} --{} +{} >>> >= ->
    https://a.example/{}_{}_?{}=*&{}~ 😀 é 中文 * _ ~ | + = \ & < $
""".split()  # noqa: SIM905
names = st.sampled_from(["a", "x", "2", "34", "init", "HOME", "copy"])
tokens = st.builds(
    lambda shape, parts: shape.format(*parts), st.sampled_from(SHAPES), st.tuples(*[names] * 4)
)
gaps = st.sampled_from([" ", " ", " ", "  ", "\n", "\n    ", "\n\n"])
ordinary = (
    st.lists(st.tuples(gaps, tokens).map("".join), min_size=1, max_size=12)
    .map(lambda pieces: "".join(pieces).strip())
    # A list is deliberate, and so is a mark before one word and the same mark after another.
    .filter(lambda text: not re.search(r"(?m)^ *(\*|\d+\.)( |$)|(?s:(^|\s)(\*|_(?!_))\S.*\4)", text))
)


@given(ordinary)
@example("2*3*4 = 24, pkg/__init__.py, $HOME/$USER")
@example("def f(*args, **kwargs):\n    return x**2 + y**2")
@example("rm *.py *.js **/*.pyc src/*/* and SELECT COUNT(*), a.* FROM t")
@example('Use "*" or "*", List<String>, <b>not</b> HTML')
@example("[a]: http://a.example\n[you](tg://user?id=7)")
@example("Total\n=====\n#\n+ added\n>>> 1")
def test_text_with_no_deliberate_markup_arrives_unchanged(text):
    for platform in SHOWN:
        assert in_a_chat(platform, styled(text)) == text, platform
    assert in_the_console(parse(text)).rstrip() == text


MARKS = [*"*_`~|>#-[]()<\\$\n :", "```", "**", "||", "1. ", "word", "😀", "](https://a.example)", "<@1>"]
anything = st.lists(st.sampled_from(MARKS), max_size=20).map("".join).map(str.strip).filter(bool)


@given(anything.filter(lambda text: "https" not in text))
def test_literal_text_arrives_unchanged_whatever_it_holds(text):
    for platform in SHOWN:
        assert in_a_chat(platform, [Run(text)]) == text, platform


@given(anything)
def test_any_markdown_is_a_message_that_keeps_its_words(markdown):
    for platform in SHOWN:
        shown = in_a_chat(platform, styled(markdown))
        assert shown.strip() and ("```" in markdown or shown.count("😀") == markdown.count("😀")), platform


@pytest.mark.parametrize(
    ("markdown", "for_discord"),
    [
        ("**Bold**, *it*, _it_, ~~gone~~ and `a*b`.", "**Bold**, *it*, *it*, ~~gone~~ and `a*b`."),
        ("**Note:** (*see* **a *b* c**) ***both***", "**Note:** (*see* **a *b* c**) ***both***"),
        ("**`x`** [**a**](https://a.example) **.env**", "**`x`** [**a**](<https://a.example>) **.env**"),
        ("**yes**/**no**", "**yes**/**no**"),
        ("这是**重点**内容", "这是**重点**内容"),
        ("## Title\n* one\n  - two\n> said", "**Title**\n- one\n  - two\n> said"),
        ("a|b\n-|-\n1|2\n\n```py\nx_y\n```", "```\na|b\n-|-\n1|2\n```\n\n```py\nx_y\n```"),
        ("[](https://a.example) ![dot](https://b.example)", "<https://a.example> [dot](<https://b.example>)"),
    ],
)
def test_deliberate_markup_is_kept(markdown, for_discord):
    (part,) = split(styled(markdown), 2000, discord.fits)
    assert discord.written(part) == for_discord


def test_the_console_keeps_a_lists_numbers_and_a_tables_last_cell():
    (numbered,) = parse("1990. a\n2005. b")
    assert [item.attributes["value"] for item in numbered.children] == ["1990", "2005"]
    assert "last" in in_the_console(parse("a|b\n-|-\n`x || y`|last"))


runs = st.builds(
    Run, st.text("ab😀*_ \n", max_size=150), st.sampled_from([(), (Style("bold"),), (Style("block"),)])
)


@given(st.lists(runs, max_size=8), st.integers(30, 200))
def test_parts_fit_and_every_character_keeps_its_style(text, limit):
    def characters(runs):
        return [(char, run.styles) for run in runs for char in run.text if not char.isspace()]

    def fits(part):
        return units(discord.written(part)) <= limit

    parts = list(split(text, limit, fits))
    assert all(plain(part).strip() and fits(part) for part in parts)
    assert characters(run for part in parts for run in part) == characters(text)


def test_parts_that_nobody_asks_for_are_not_made():
    tried = []
    first = next(split([Run("word " * 1000)], 10, lambda part: tried.append(part) is None))
    assert tried == [first]
