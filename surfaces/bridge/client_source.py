"""Writes the typed half of the Python clients from the routes: `python -m surfaces.bridge.client_source`."""

import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from entities import cli
from entities.api.routing import BYTES, JSON
from surfaces.bridge.routes import every_route
from surfaces.bridge.routes.service import describe

FOLDER = Path(cli.__file__).parent
_MADE = "Made by `python -m surfaces.bridge.client_source`."
_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

Schema = Mapping[str, Any]


def sources() -> dict[str, str]:
    document = describe(every_route())
    shapes = document["components"]["schemas"]
    operations = [
        line
        for path, methods in document["paths"].items()
        if path.startswith(("/api/", "/v1/", "/code-tasks", "/webhooks/", "/health", "/openapi"))
        for method, operation in methods.items()
        for line in _method(path, method.upper(), operation, shapes)
    ]
    return {
        "shapes.py": f'"""What the bridge takes and answers. {_MADE}"""\n\n'
        "from __future__ import annotations\n\nfrom typing import Any, Literal, NotRequired, TypedDict\n\n"
        + "\n".join(line for name, shape in shapes.items() for line in _class(name, shape)),
        "operations.py": f'"""A method for each route. {_MADE}"""\n\n'
        "from __future__ import annotations\n\nfrom typing import Any, Literal, Unpack\n\n"
        "from entities.cli import shapes\nfrom entities.cli.connection import Connection, path_of, request\n\n"
        "class Operations(Connection):\n" + "\n".join(operations),
    }


def _class(name: str, shape: Schema) -> Iterator[str]:
    required = shape.get("required", ())
    if not (keys := shape.get("properties")) or any(iskeyword(key) or not key.isidentifier() for key in keys):
        yield f"{_name(name)} = {'dict[str, Any]' if shape.get('type') == 'object' else 'Any'}"
        return
    yield f"class {_name(name)}(TypedDict):"
    for key, part in keys.items():
        yield f"    {key}: {_type(part) if key in required else f'NotRequired[{_type(part)}]'}"


def _method(path: str, method: str, operation: Schema, shapes: Mapping[str, Schema]) -> Iterator[str]:
    status, answer = next(iter(operation["responses"].items()))
    ((media, reply),) = answer["content"].items()
    if status == "101" or media not in (JSON, BYTES) or re.search(r"_\d$", operation["operationId"]):
        return  # `listen` and `follow` read the streams, and a second path to the same route needs no method
    parts = [
        "entity_id" if name == "id" and "/entities/" in path else name
        for name in re.findall(r"\{(\w+)", path)
    ]
    query = {each["name"]: each for each in operation["parameters"] if each["in"] == "query"}
    own, spread, sent = [f"{name}: str" for name in parts], [], []
    for kind, body in operation.get("requestBody", {}).get("content", {}).items():
        keys = shapes.get(body["schema"].get("$ref", "").rpartition("/")[2], {}).get("properties", {})
        if keys and not keys.keys() & query.keys():
            spread = [f"**body: Unpack[{_type(body['schema'], 'shapes.')}]"]
        else:
            own.append(f"body: {'bytes' if kind == BYTES else _type(body['schema'], 'shapes.')}")
        sent = [f"{'content' if kind == BYTES else 'json'}=body"]
    named = [
        f"{_word(name)}: {_type(each['schema']).removesuffix(' | None')}{'' if each['required'] else ' | None = None'}"
        for name, each in query.items()
    ]
    sent += ["params={" + ", ".join(f"{name!r}: {_word(name)}" for name in query) + "}"] * bool(query)
    address = (
        "path_of(" + ", ".join([repr(re.sub(r"\{[^}]*\}", "{}", path)), *parts]) + ")"
        if parts
        else repr(path)
    )
    signature = ", ".join(["self", *own, "/", *["*"] * bool(named), *named, *spread])
    about = textwrap.shorten(
        operation["description"].partition("\n")[0].replace('"', "'"), 105, placeholder="…"
    )
    yield "    @request"
    returned, reader = ("bytes", "_bytes") if media == BYTES else (_type(reply["schema"], "shapes."), "_json")
    yield f"    async def {operation['operationId']}({signature}) -> {returned}:"
    yield f'        """{about or path}"""'
    yield f"        return await self.{reader}({', '.join([repr(method), address, *sent])})"


def _word(name: str) -> str:
    return name + "_" * iskeyword(name)


def _name(reference: str) -> str:
    if not (name := reference.rpartition("/")[2]).isalnum():
        raise ValueError(f"Two shapes have one name, so rename one of them: {name}")
    return name


def _type(schema: Any, module: str = "") -> str:
    if not isinstance(schema, Mapping):
        return "Any"
    if "$ref" in schema:
        return module + _name(schema["$ref"])
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return f"Literal[{', '.join(map(repr, choices))}]"
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(_type(branch, module) for branch in branches))
    if schema.get("type") == "array":
        return f"list[{_type(schema.get('items'), module)}]"
    if schema.get("type") == "object":
        return f"dict[str, {_type(schema.get('additionalProperties'), module)}]"
    return _PLAIN.get(schema.get("type", ""), "Any")


def formatted(name: str, source: str) -> str:
    for step in (["check", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *step, "--stdin-filename", str(FOLDER / name)]
        source = subprocess.run(ruff, input=source, capture_output=True, text=True, check=True).stdout
    return source


if __name__ == "__main__":
    for file, text in sources().items():
        (FOLDER / file).write_text(formatted(file, text), encoding="utf-8")
