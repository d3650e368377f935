"""A stand-in for OpenAI's Responses API, with `store: false`, for a model that always reasons."""

from tests.support.anthropic_server import Invalid, require
from tests.support.canned_server import CannedServer, refusal, sse


def _check(body):
    require(
        "temperature" not in body, "Unsupported parameter: 'temperature' is not supported with this model."
    )
    require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': below the minimum")
    for tool in body.get("tools", ()):
        require("name" in tool, "Missing required parameter: 'tools[0].name'.")
    items = body["input"]
    for before, item in zip([{}, *items], items, strict=False):
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content"), f"Item with id '{item['id']}' not found.")
        elif item.get("id", "").startswith("fc_"):
            led = before.get("type") in ("reasoning", "message", "function_call")
            require(led, "Item of type 'function_call' was provided without its required 'reasoning' item.")
    asked, answered = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    require(sorted(asked) == sorted(answered), "No tool output found for function call.")


class ResponsesServer(CannedServer):
    """Each of `replies` is one content part of a message, or the `name` and `arguments` of a call."""

    def __init__(self):
        super().__init__()
        self.answer, self.replies, self.ending = self._answer, [], {"status": "completed"}

    def _answer(self, body):
        if self.seen[-1].path != "/v1/responses":
            return refusal(
                400, "Function tools with reasoning_effort are not supported in /v1/chat/completions."
            )
        try:
            _check(body)
        except Invalid as error:
            return refusal(400, str(error))
        reply, number = self.replies.pop(0), len(self.requests)
        sealed = (
            {"encrypted_content": "sealed"}
            if "reasoning.encrypted_content" in body.get("include", ())
            else {}
        )
        items, deltas = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], **sealed}], []
        if "name" in reply:
            items.append(
                {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", **reply}
            )
        else:
            items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [reply]})
            deltas = [{"type": "response.output_text.delta", "delta": each} for each in reply.get("text", "")]
        done = [{"type": "response.output_item.done", "item": item} for item in items]
        usage = {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 5}}
        whole = {"model": body["model"], "output": items, "usage": usage, **self.ending}
        return sse(done[0], *deltas, done[1], {"type": f"response.{whole['status']}", "response": whole})
