"""Who holds which grant, and who may change that."""



from entities.store.database import Tx


def granted(tx: Tx, id: str) -> list[str]:
    return sorted(tx.column("SELECT name FROM grants WHERE entity = ?", id))


def drop_server(tx: Tx, name: str) -> None:
    tx.run("DELETE FROM servers WHERE name = ?", name)
    tx.run(
        "DELETE FROM grants WHERE name = ? OR substr(name, 1, ?) = ?",
        f"mcp:{name}",
        len(name) + 5,
        f"mcp:{name}/",
    )
    tx.run("UPDATE fleet SET revision = revision + 1")


def drop_skill(tx: Tx, name: str) -> None:
    tx.run("DELETE FROM grants WHERE name = ?", f"skill:{name}")
