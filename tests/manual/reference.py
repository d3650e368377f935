"""Writes docs/reference from the code: `python -m tests.manual.reference`."""

import json
from inspect import cleandoc

import typer

from entities.base.manifests import registry
from entities.catalog.layout import layout
from populace.cli import application
from surfaces.bridge.routes import every_route
from surfaces.bridge.routes.service import describe
from tests.support.manual import ROOT

FOLDER = ROOT / "docs/reference"
MADE = "This page is made from the code by `python -m tests.manual.reference`."
_WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping"}


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)]) + "\n"


def resolved(schema, definitions):
    """Without its reference, and without the choice of null."""
    branches = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(branches) == 1:
        schema = branches[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if "$ref" in schema:
        named = definitions[schema["$ref"].rpartition("/")[2]]
        schema = {key: value for key, value in (named | schema).items() if key != "$ref"}
    return schema


def kind(schema, definitions):
    schema = resolved(schema, definitions)
    if choices := schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
        return ", ".join(f"`{choice}`" for choice in choices)
    if branches := schema.get("anyOf"):
        return " or ".join(
            dict.fromkeys(kind(each, definitions) for each in branches if each != {"type": "null"})
        )
    if schema.get("type") == "array":
        return f"list of {kind(schema.get('items', {}), definitions)}"
    return _WORDS.get(schema.get("type"), schema.get("type", "any"))


def keys(schema, definitions, path=""):
    """A row for each key, at any depth."""
    schema = resolved(schema, definitions)
    named = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    for suffix, inner in (("[]", schema.get("items")), *((".NAME", each) for each in named)):
        if isinstance(inner, dict) and "properties" in resolved(inner, definitions):
            yield from keys(inner, definitions, path + suffix)
    for name, given in schema.get("properties", {}).items():
        here, part = f"{path}.{name}".lstrip("."), resolved(given, definitions)
        is_required = name in schema.get("required", ()) and "Default:" not in given.get("description", "")
        default = "required" if is_required else ""
        if part.get("default") not in (None, "", [], {}):
            default = f"`{json.dumps(part['default'], ensure_ascii=False)}`"
        if "properties" not in part or given.get("description"):
            yield f"`{here}`", kind(part, definitions), default, given.get("description", "")
        yield from keys(part, definitions, here)


def settings():
    schema, sections = layout().model.model_json_schema(), {}
    for row in keys(schema, schema["$defs"]):
        top, dot, _ = row[0].strip("`").partition(".")
        sections.setdefault(f"`{top.removesuffix('[]')}`" if dot else "At the top", []).append(row)
    yield "Every key of an Entity's file, a template or `default.yaml`."
    yield "[Config](../entities/config.md) says how they combine.\n"
    for title, rows in sorted(sections.items()):
        yield f"## {title}\n\n{table(('Key', 'Value', 'Default', 'Meaning'), rows)}"


def commands(command=None, name="populace"):
    command = command or typer.main.get_command(application())
    rows = [
        (
            f"`{', '.join(each.opts + each.secondary_opts) if each.opts[0][0] == '-' else each.name.upper()}`",
            each.help or "",
        )
        for each in command.params
        if not each.hidden
    ]
    yield (
        f"## {name}\n\n{' '.join((command.help or '').split())}\n"
        + f"\n{table(('Takes', 'Meaning'), rows)}" * bool(rows)
    )
    for word, inner in sorted(getattr(command, "commands", {}).items()):
        yield from commands(inner, f"{name} {word}")


def routes():
    document, rows = describe(every_route()), []
    definitions = document["components"]["schemas"]
    for path, methods in sorted(document["paths"].items()):
        for method, operation in methods.items():
            body = (
                operation.get("requestBody", {})
                .get("content", {})
                .get("application/json", {})
                .get("schema", {})
            )
            takes = [f"`?{each['name']}`" for each in operation["parameters"] if each["in"] == "query"]
            takes += [f"`{key}`" for key in resolved(body, definitions).get("properties", ())]
            about = operation["description"].partition("\n\n")[0]
            rows.append((f"`{method.upper()} {path}`", operation["x-lowest-role"], ", ".join(takes), about))
    yield "`GET /openapi.json` has each key's type and each answer's shape."
    yield "[People](../operating/people.md) has the roles.\n"
    yield table(("Route", "For", "Takes", "Does"), rows)


def tools():
    bundles = (
        f"`{name}` stands for {', '.join(f'`{each}`' for each in held)}."
        for name, held in registry().bundles.items()
    )
    yield f"The tools that each grant gives. {' '.join(bundles)} Every Entity has those of `always`.\n"
    for name, family in sorted(layout().families.items()):
        rows = [
            (
                f"`{tool.name}`",
                ", ".join(
                    f"`{key}{'' if key in tool.spec.schema.get('required', ()) else '?'}`"
                    for key in tool.spec.schema["properties"]
                ),
                cleandoc(tool.spec.description),
                "yes" * tool.on_host,
            )
            for tool in family.tools
        ]
        listed = table(("Tool", "Arguments", "The model is told", "Acts on the host"), rows)
        yield f"## {name}\n\n{family.summary.rstrip('.')}.\n" + f"\n{listed}" * bool(rows)


def pages():
    return {
        FOLDER / f"{write.__name__}.md": "\n".join([f"# {write.__name__.title()}\n\n{MADE}\n", *write()])
        for write in (settings, commands, routes, tools)
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
