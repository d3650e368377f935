import json
import re

from entities.base.tool_schemas import lean
from entities.tools.family import family_names, load_family


def test_an_argument_that_is_named_like_a_limit_stays():
    schema = {
        "properties": {"pattern": {"type": "string", "pattern": r"\S", "maxLength": 2**24}},
        "required": ["pattern"],
    }
    assert lean(schema) == {
        "type": "object",
        "properties": {"pattern": {"type": "string"}},
        "required": ["pattern"],
    }


def test_no_tool_is_sent_with_a_limit_that_breaks_a_grammar():
    tools = [tool for name in family_names() for tool in load_family(name).tools]
    limit = r'"(pattern|(max|min)(Length|Items|imum))": [^{]'
    assert len(tools) > 50
    assert [tool.name for tool in tools if re.search(limit, json.dumps(tool.spec.schema))] == []
