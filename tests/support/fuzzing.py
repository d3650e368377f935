"""Strategies that start from something valid, since pure noise seldom gets past a parser's first check."""

from hypothesis import strategies as st

JSON = st.recursive(
    st.sampled_from([None, True, 0, -1, 1.5, 2**70, "", "a", "\0", "\ud800", "1/0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "type"]), inner),
    max_leaves=3,
)


def _paths(value):
    yield ()
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *path) for path in _paths(value[key]))


def _with(value, path, replacements):
    key, *rest = path
    copy = value.copy()
    if rest:
        copy[key] = _with(value[key], rest, replacements)
    elif replacements:
        copy[key] = replacements[0]
    else:
        del copy[key]
    return copy


def changed(document):
    """The JSON document, with one of its values replaced or left out."""
    paths = st.sampled_from(list(_paths(document))[1:])
    return st.builds(_with, st.just(document), paths, st.tuples(JSON) | st.just(()))


@st.composite
def spliced(draw, text, pieces):
    """The text or bytes, with a few short stretches replaced by `pieces`."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(range(len(text) + 1)))
        text = text[:at] + draw(pieces) + text[at + draw(st.integers(0, 4)) :]
    return text
