import json

import typer

from entities.catalog.schema import json_schema


def command() -> None:
    """Print the JSON Schema of the YAML files, for editors."""
    typer.echo(json.dumps(json_schema(), indent=2))
