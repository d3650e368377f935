"""Loads a file of tools and calls one. The request comes on stdin, and the result alone goes to stdout.

This text is handed to whatever Python is where the Entity's commands run, which may be old and lack populace.
"""

import sys

if __name__ == "__main__":
    sys.path.append(sys.path.pop(0))  # the workspace comes last, so its json.py is not taken for Python's

import __future__

import json
import linecache
import os
import traceback
import types


def main() -> None:
    request = json.load(sys.stdin)
    result = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    populace = sys.modules["populace"] = types.ModuleType("populace")
    vars(populace)["tool"] = lambda function: function
    vars(populace)["caller"] = lambda: types.SimpleNamespace(**request["caller"])
    module = sys.modules["runtime_tool"] = types.ModuleType("runtime_tool")
    source, file = request["source"], "runtime_tool.py"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    try:
        exec(compile(source, file, "exec", __future__.annotations.compiler_flag), vars(module))
        if request["call"]:
            value = getattr(module, request["call"])(**request["arguments"])
            if isinstance(value, types.CoroutineType):
                import asyncio

                value = asyncio.run(value)
            result.write(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            )
    except (Exception, SystemExit) as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)
    result.close()


if __name__ == "__main__":
    main()
