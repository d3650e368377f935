import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.recording.masking import Mask
from entities.capabilities.recording.settings import Recorder

mask = Mask(Recorder().redact_patterns, KnownSecrets())


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("export GH_TOKEN=abc,d;e\r\nUSER=me", "export GH_TOKEN=[redacted]\r\nUSER=me"),
        ("Authorization: Bearer abc", "Authorization: [redacted]"),
        ("note: password = 'two words' ok", "note: password = [redacted] ok"),
        ('got {"apiKey": "a \\" b", "n": 1}', 'got {"apiKey": [redacted], "n": 1}'),
        ('body {"json": "{\\"token\\": \\"a b\\"}"}', 'body {"json": "{\\"token\\": [redacted]}"}'),
        ("https://host/?q=1&key=abc", "https://host/?q=1&key=[redacted]"),
        ("password: correct horse battery\nnext", "password: [redacted]\nnext"),
        ("mysql --password s3cretpw9 -h db", "mysql --password [redacted] -h db"),
        (f"use ghp_{'a1' * 18} there", "use [redacted] there"),
        (f"use AKIA{'B' * 16}", "use [redacted]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----\nend", "[redacted]\nend"),
        ("run --secret=abc now", "run --secret=[redacted] now"),
        (
            '{"a": {"credentials": [1]}, "b": "KEY=1"}',
            '{"a":{"credentials":"[redacted]"},"b":"KEY=[redacted]"}',
        ),
        ('{"a":  1}', '{"a":  1}'),
        ("the key is under the mat", "the key is under the mat"),
    ],
)
def test_values_under_telling_names(text, masked):
    assert mask(text) == masked


@given(
    st.text("ab :=\"'\\\n{}[],", max_size=30), st.sampled_from(["=", ": ", " = ", '": ']), st.integers(0, 2)
)
def test_a_named_value_is_masked_whatever_precedes_it_and_however_it_is_nested(before, separator, depth):
    text = f"{before}\nmy_Password{separator}zzz"
    for _ in range(depth):
        text = json.dumps({"inner": text})
    masked = mask(text)
    assert "zzz" not in masked
    for _ in range(depth):
        masked = json.loads(masked)["inner"]
    assert masked.startswith(before)


def test_text_that_is_nested_without_end_is_no_failure():
    assert mask("[" * 100_000) == "[" * 100_000
    assert "zzz" not in mask("[" * 200 + '"zzz"' + "]" * 200)
