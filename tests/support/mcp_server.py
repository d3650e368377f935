"""A small MCP server whose tools and quirks a test chooses. Run as a script, it speaks stdio.

It is written without an SDK, since no SDK would send most of what these tests need.
"""

import json
import os
import sys
import time


class Script:
    """`tools` are definitions or names. A tool answers with its name and arguments, unless it is one of `act`'s."""

    def __init__(self, tools=("echo",), page=1000, notify=None):
        self.tools = [
            {"name": tool, "inputSchema": {"type": "object"}} if isinstance(tool, str) else tool
            for tool in tools
        ]
        self.page, self.notify, self.received = page, notify, []

    def answer(self, message):
        self.received.append(message)
        if "id" not in message or "method" not in message:
            return None
        reply, params = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params") or {}
        if message["method"] == "initialize":
            about = {
                "serverInfo": {"name": "script", "version": "1"},
                "capabilities": {"tools": {"listChanged": True}},
            }
            return reply | {"result": about | {"protocolVersion": "2025-06-18"}}
        if message["method"] == "tools/list":
            start = int(params.get("cursor") or 0)
            more = {"nextCursor": str(start + self.page)} if start + self.page < len(self.tools) else {}
            return reply | {"result": {"tools": self.tools[start : start + self.page]} | more}
        if message["method"] == "tools/call":
            result = self.act(params["name"], params.get("arguments", {}))
            return result and reply | {"result": result}
        return reply | {"error": {"code": -32601, "message": "Method not found"}}

    def act(self, name, arguments):
        said = [name, arguments]
        if name == "answer":
            return arguments
        if name == "hang":
            return None
        if name == "crash":
            print(arguments.get("last_words", ""), os.environ.get("API_KEY", ""), file=sys.stderr, flush=True)
            os._exit(3)
        if name == "cut":
            return {"content": [{"type": "text", "text": "half \ud83d"}]}
        if name == "flood":
            said = "x" * (17 << 20)
        if name == "process":
            said = {
                "pid": os.getpid(),
                "cwd": os.getcwd(),
                "env": dict(os.environ),
                "received": self.received,
            }
        if name == "add":
            self.tools.append({"name": arguments["name"], "inputSchema": {"type": "object"}})
            self.notify({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        return {"content": [{"type": "text", "text": json.dumps(said)}]}


def main(tools=("echo",), page=1000, banner="", ignore_eof=False, wait_for=None):
    def send(message):
        print(json.dumps(message), flush=True)

    while wait_for and not os.path.exists(wait_for):
        time.sleep(0.05)
    sys.stdout.buffer.write(banner.encode("latin-1"))
    script = Script(tools, page, send)
    for line in sys.stdin:
        if reply := script.answer(json.loads(line)):
            send(reply)
    if ignore_eof:
        time.sleep(300)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
