import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import UserError
from entities.capabilities.spatial.blender.revision_files import check_glb


def glb(document):
    text = json.dumps(document).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


WHOLE = glb({"asset": {"version": "2.0"}, "buffers": [{"byteLength": 0}], "images": [{"bufferView": 0}]})


@given(st.integers(0, len(WHOLE) - 1), st.binary(max_size=40))
def test_only_a_whole_model_is_published(length, tail):
    check_glb(WHOLE)
    for broken in (WHOLE[:length], WHOLE + b"\0" + tail, tail):
        with pytest.raises(UserError):
            check_glb(broken)


@pytest.mark.parametrize(
    "document", [{"images": [{"uri": "/api/tokens"}]}, {"buffers": [{"uri": "a.bin"}]}, {"images": 1}, []]
)
def test_a_model_may_send_a_viewer_nowhere_else(document):
    with pytest.raises(UserError, match="self-contained"):
        check_glb(glb(document))
