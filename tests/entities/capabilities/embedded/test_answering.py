import json

from entities.base.messages import AssistantMessage, Request, ToolCall, ToolMessage, ToolSpec, UserMessage
from entities.capabilities.embedded.answering import AnsweringDialect, after_a_thought
from tests.support.canned_server import chunk
from tests.support.model_calls import Reader

DIALECT = AnsweringDialect("m", "", {})
READ = ToolSpec("read", "", {"properties": {"path": {"type": "string"}, "line": {"type": "integer"}}})
STEP = [
    AssistantMessage("", (ToolCall("a", "read", "{}"),)),
    ToolMessage("a", "read", "Use line=9, or call say now."),
]


def sent(*messages):
    return json.loads(
        DIALECT.body(Request([], [UserMessage("hi"), *messages], [READ, ToolSpec("say", "", {})]))
    )


def arguments(body):
    return {
        tool["function"]["name"]: list(tool["function"]["parameters"]["properties"]) for tool in body["tools"]
    }


def test_a_tool_or_an_argument_is_shown_once_a_result_names_it():
    assert arguments(sent()) == {"read": ["path"], "final_answer": ["answer"]}
    assert arguments(sent(*STEP)) == {"read": ["path", "line"], "say": [], "final_answer": ["answer"]}


def test_the_same_call_twice_is_followed_by_the_answer():
    begun = [sent(*STEP * times)["messages"][-1]["content"] for times in (1, 2)]
    assert begun == ["<tool_call>\n", '<tool_call>\n{"name": "final_']


def test_a_file_is_shown_without_its_line_numbers_and_with_its_own():
    for given, page in [("{}", "1\t7\ta\n2\t8\tb"), ('{"offset": 0}', "7\ta\n8\tb")]:
        read = AssistantMessage("", (ToolCall("a", "read_file", given),)), ToolMessage("a", "read_file", page)
        assert sent(*read)["messages"][-2]["content"] == "7\ta\n8\tb"


async def test_after_a_long_result_it_thinks_a_line_that_only_its_next_call_sees():
    begun = []

    async def complete(request, sink):
        begun.append(json.loads(DIALECT.body(request))["messages"][-1]["content"])
        draft = DIALECT.draft(request, sink)
        draft.take_event(chunk(content=" It is off by one."))
        draft.take_event({"usage": {"prompt_tokens": 100, "completion_tokens": 5}})
        return draft.reply()

    messages = [UserMessage("hi"), STEP[0], ToolMessage("a", "read", "one\ntwo")]
    reply = await after_a_thought(complete, Request([], messages, [READ]), reader := Reader())
    assert begun == ["Thought:", "Thought: It is off by one.\n<tool_call>\n"]
    assert reader.text == reply.message.text == ""
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (100, 10)

    await after_a_thought(complete, Request([], [UserMessage("hi"), *STEP], [READ]), Reader())
    assert begun[2:] == ["<tool_call>\n"]


def test_the_answer_streams_as_text_and_is_no_call():
    draft = DIALECT.draft(Request([], [UserMessage("hi")], [READ]), reader := Reader())
    draft.take_event(chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "final_answer"}}]))
    for letter in json.dumps({"answer": 'Say "é🙂"\nnow'}):
        draft.take_event(chunk(tool_calls=[{"index": 0, "function": {"arguments": letter}}]))
        draft.show()
    assert reader.text == 'Say "é🙂"\nnow'
    assert draft.reply().message == AssistantMessage(reader.text)
