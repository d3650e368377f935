"""For a capability's `commands.py`."""

from entities.cli.client import Client, entity_path
from entities.cli.terminal import AsJson, EntityId, one_line, plain, print_json, print_table
