"""Reads a file's tools from its text, running none of it. Type hints become the schema and check the arguments."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from entities.interface import Arguments, ToolError, ToolSpec

MAX_SOURCE_CHARS = 100_000
MAX_SPEC_CHARS = 8000
MAX_HINT_DEPTH = 8
NAME_PATTERN = "[A-Za-z][A-Za-z0-9_]{0,63}"
EXAMPLE = '''from populace import tool

@tool
def count_words(text: str, unique: bool = False) -> int:
    """Count the words in a text."""
    return len(set(text.split()) if unique else text.split())'''

_PLAIN = {"str": str, "int": int, "float": float, "bool": bool, "Any": Any, "list": list[Any], "dict": dict}
_ALLOWED = (
    'str, int, float, bool, list[T], dict[str, T], Literal[...], T | None, Any or Annotated[T, "meaning"]'
)

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, slots=True)
class Signature:
    spec: ToolSpec
    model: type[Arguments]

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What was left out stays out, so that the function's own defaults apply."""
        return self.model.model_validate(arguments).model_dump(by_alias=True, exclude_unset=True)


def signatures(source: str) -> list[Signature]:
    """At least one. Raises `ToolError`, saying what to mend."""
    if len(source) > MAX_SOURCE_CHARS:
        raise ToolError(f"The code has {len(source):,} characters, and the limit is {MAX_SOURCE_CHARS:,}.")
    try:
        tree = ast.parse(source)
        compile(tree, "runtime_tool.py", "exec")  # some mistakes show only here
        found = [_signature(function) for function in _marked(tree)]
    except SyntaxError as error:
        raise ToolError(f"Line {error.lineno or 1}: {error.msg}.") from None
    except ValueError as error:
        raise ToolError(f"The code is not valid Python: {error}.") from None
    except (RecursionError, MemoryError):
        raise ToolError("The code is nested too deeply.") from None
    if not found:
        raise ToolError(
            f"No function at the top level is marked as a tool. A tool looks like this:\n{EXAMPLE}"
        )
    return found


def _marked(tree: ast.Module) -> Iterator[Function]:
    marks = set()
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module == "populace":
            marks |= {alias.asname or "tool" for alias in node.names if alias.name in ("tool", "*")}
        elif isinstance(node, ast.Import):
            marks |= {
                f"{alias.asname or alias.name}.tool" for alias in node.names if alias.name == "populace"
            }
    functions = [node for node in tree.body if isinstance(node, Function)]
    for function in functions:
        decorators = function.decorator_list
        if any(isinstance(each, ast.Call) and ast.unparse(each.func) in marks for each in decorators):
            raise _fault(function, "must be marked with a bare @tool, with no brackets")
        if any(ast.unparse(each) in marks for each in decorators):
            if sum(other.name == function.name for other in functions) > 1:
                raise _fault(function, "is defined twice")
            yield function


def _signature(function: Function) -> Signature:
    if not re.fullmatch(NAME_PATTERN, function.name):
        raise _fault(
            function, "needs a name of at most 64 ASCII letters, digits and _, starting with a letter"
        )
    if not (description := (ast.get_docstring(function) or "").strip()):
        raise _fault(function, "needs a docstring, which tells the model what it does")
    # A parameter may be called `json` or `model_config`, which a field may not.
    fields: dict[str, Any] = {f"p{at}": field for at, field in enumerate(_fields(function))}
    model = create_model(function.name, __base__=Arguments, **fields)
    schema = model.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    if len(json.dumps([description, schema], ensure_ascii=False, allow_nan=False).encode()) > MAX_SPEC_CHARS:
        raise _fault(function, f"has a docstring and parameters of over {MAX_SPEC_CHARS:,} bytes")
    return Signature(ToolSpec(function.name, description, schema), model)


def _fields(function: Function) -> Iterator[tuple[Any, Any]]:
    given = function.args
    if given.posonlyargs or given.vararg or given.kwarg:
        raise _fault(function, "must name each parameter: no *args, **kwargs or /")
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    for parameter, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True):
        name = parameter.arg
        if not re.fullmatch("[A-Za-z0-9_]{1,64}", name):
            raise _fault(function, f"needs an ASCII name of at most 64 characters for its parameter {name}")
        try:
            kind = _type(parameter.annotation, 0)
        except (TypeError, ValueError, SyntaxError):
            raise _fault(function, f"needs a type hint for {name}, made of {_ALLOWED}") from None
        yield kind, Field(alias=name, **_default(default))


def _default(node: ast.expr | None) -> dict[str, Any]:
    if node is None:
        return {}
    with suppress(TypeError, ValueError):
        return {"default": json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))}
    return {"default_factory": lambda: None}  # optional, with no value to show


def _type(node: ast.expr | None, depth: int) -> Any:
    if depth > MAX_HINT_DEPTH:
        raise TypeError
    match node:
        case ast.Constant(None):
            return type(None)
        case ast.Constant(str(text)):
            return _type(ast.parse(text, mode="eval").body, depth + 1)
        case ast.BinOp(left, ast.BitOr(), right):
            return _type(left, depth + 1) | _type(right, depth + 1)
        case ast.Name(name) | ast.Attribute(attr=name) if name in _PLAIN:
            return _PLAIN[name]
        case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), inner):
            return _generic(name, inner.elts if isinstance(inner, ast.Tuple) else [inner], depth + 1)
    raise TypeError


def _generic(name: str, parts: list[ast.expr], depth: int) -> Any:
    made: Any = {"list": list, "dict": dict, "literal": Literal, "annotated": Annotated}.get(name.lower())
    match name.lower(), parts:
        case "list", [item]:
            return made[_type(item, depth)]
        case "dict", [ast.Name("str"), value]:
            return made[str, _type(value, depth)]
        case "annotated", [kind, ast.Constant(str(meaning))]:
            return made[_type(kind, depth), Field(description=meaning)]
        case "literal", [_, *_]:
            values = tuple(map(ast.literal_eval, parts))
            if all(isinstance(value, str | int | None) for value in values):
                return made[values]
        case "optional", [kind]:
            return _type(kind, depth) | None
        case "union", [kind]:
            return _type(kind, depth)
        case "union", [kind, *others]:
            return _type(kind, depth) | _generic(name, others, depth + 1)
    raise TypeError


def _fault(function: Function, problem: str) -> ToolError:
    return ToolError(f"Line {function.lineno}: {function.name[:80]} {problem}.")
