from entities.cli.client import Client, entity_path
from entities.cli.terminal import AsJson, EntityId, one_line, print_json


def command(entity: EntityId, as_json: AsJson = False) -> None:
    """Say why an Entity is silent."""
    with Client() as client:
        answer = client.request("GET", entity_path(entity, "why"))
    if as_json:
        return print_json(answer)
    for reason in answer["reasons"]:
        print(one_line(reason["text"], 1000))
    if not answer["reasons"]:
        print(f"Nothing holds {answer['id']} up. `populace log {answer['id']}` shows what it did last.")
    print(answer["place"])
