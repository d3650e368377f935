"""A message's `response_format` and `tools`, in OpenAI's shapes, which both /messages and /v1 take."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from entities.base.json_size import json_chars

MAX_TOOLS = 128
MAX_TOOLS_CHARS = 256_000

ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class NamedSchema(BaseModel):
    name: str = "reply"
    schema_: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="before")
    @classmethod
    def _or_a_bare_schema(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("type") not in ("text", "json_object", "json_schema"):
            if given.get("type") is None and "json_schema" in given:
                return given
            return {"type": "json_schema", "json_schema": {"schema": given}}
        return given

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError('it needs "json_schema": {"name": …, "schema": …}')
        return self


class Function(BaseModel):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class CallerTool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class Wished(BaseModel):
    response_format: ResponseFormat | None = Field(
        None, description="The reply is then JSON, given as `data`."
    )
    tools: list[CallerTool] | None = Field(
        None, max_length=MAX_TOOLS, description="Tools that the caller runs."
    )
    tool_choice: Literal["auto", "none", "required"] | CallerTool | None = None
    parallel_tool_calls: bool | None = None
    tool_timeout: float = Field(600, gt=0, le=86_400, description="Seconds for which a result is waited for.")

    @property
    def is_wished(self) -> bool:
        return bool(self.response_format or self.tools or self.tool_choice)

    def as_body(self) -> dict[str, Any]:
        """The keys that `entities.turn.wishes` reads. Raises `ValueError`. Checking schemas takes a while."""
        body: dict[str, Any] = {}
        if (wanted := self.response_format) and wanted.type != "text":
            schema = wanted.json_schema.schema_ if wanted.json_schema else {"type": "object"}
            body["schema"] = _checked(schema, "response_format")
        functions = [] if self.tool_choice == "none" else [tool.function for tool in self.tools or ()]
        names = [function.name for function in functions]
        if len(set(names)) < len(names):
            raise ValueError("tools: two of them have the same name")
        if isinstance(self.tool_choice, CallerTool) or self.tool_choice == "required":
            body["must_call"] = names if self.tool_choice == "required" else [self.tool_choice.function.name]
            if not names or not {*body["must_call"]} <= {*names}:
                raise ValueError("tool_choice: it must name one of `tools`")
        if functions:
            if json_chars([function.model_dump() for function in functions]) > MAX_TOOLS_CHARS:
                raise ValueError(f"tools: they may have {MAX_TOOLS_CHARS:,} characters in all")
            body["tools"] = [
                {
                    "name": each.name,
                    "description": each.description or "",
                    "parameters": _checked(each.parameters or {}, f"tools: {each.name}"),
                }
                for each in functions
            ]
            body |= {"tool_seconds": self.tool_timeout, "one_call": self.parallel_tool_calls is False}
        return body


def _checked(schema: dict[str, Any], place: str) -> dict[str, Any]:
    from entities.base.json_schemas import check_schema

    try:
        check_schema(schema)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    return schema
