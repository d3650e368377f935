"""A stand-in for Ollama. As there, a prompt that passes the window loses its oldest messages, unless it may not."""

import json

from aiohttp import web

from cluster.scripted import Step
from tests.support.canned_server import CannedServer

DEFAULT_WINDOW = 4096


class OllamaServer(CannedServer):
    def __init__(self, trained_window=65_536):
        super().__init__()
        self.answer, self.trained_window = self._answer, trained_window
        self.script = lambda messages: Step(text="ok")

    def _answer(self, body):
        if self.seen[-1].path == "/api/show":
            info = {"smol.context_length": self.trained_window}
            return web.json_response({"capabilities": ["completion", "tools"], "model_info": info})
        if self.seen[-1].path != "/api/chat":
            return web.Response(status=404, text="404 page not found")
        messages = list(body["messages"])
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        if not all(isinstance(call["function"]["arguments"], dict) for call in calls):
            return web.json_response({"error": "json: cannot unmarshal string into arguments"}, status=400)
        if body.get("think"):
            return web.json_response({"error": f'"{body["model"]}" does not support thinking'}, status=400)
        window = min(body.get("options", {}).get("num_ctx", DEFAULT_WINDOW), self.trained_window)
        while (tokens := len(json.dumps([messages, body.get("tools")])) // 4) > window:
            if not body.get("truncate", True) or len(messages) < 3:
                return web.json_response({"error": "the input length exceeds the context length"}, status=400)
            del messages[1]
        step = self.script(messages)
        made = [{"function": {"name": name, "arguments": arguments}} for name, arguments in step.calls]
        lines = [{"message": {"content": letter}, "done": False} for letter in step.text]
        lines.append({"message": {"content": "", "tool_calls": made}, "done": False})
        counts = {"prompt_eval_count": tokens, "eval_count": len(lines)}
        lines.append(
            {"model": body["model"], "done": True, "done_reason": step.finish_reason or "stop", **counts}
        )
        return "".join(f"{json.dumps(line)}\n" for line in lines).encode()
