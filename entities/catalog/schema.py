"""The JSON Schema of an Entity's file, a template and `default.yaml`, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from entities.catalog.layout import entity_only_keys, layout


class _ForLayers(GenerateJsonSchema):
    """Any key may come from another layer, so none is required."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return False

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = layout().model.model_json_schema(schema_generator=_ForLayers)
    keys = schema["properties"]
    keys["mcpServers"] = keys["mcp_servers"] | {"description": "The same as `mcp_servers`."}
    server = schema["$defs"]["McpServer"]["properties"]
    server["type"] = {"type": "string", "description": "The same as `transport`."}
    for key in entity_only_keys():
        keys[key]["description"] = f"Not in default.yaml. {keys[key].get('description', '')}".strip()
    return {
        "$schema": _ForLayers.schema_dialect,
        **schema,
        "title": "A populace Entity, template or default.yaml",
    }
