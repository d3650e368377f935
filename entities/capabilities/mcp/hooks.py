from entities.interface import Tx


def on_link(tx: Tx, account: str, person: str) -> None:
    """A Player's servers follow them."""
    tx.run("UPDATE servers SET owner = ? WHERE owner = ?", person, account)
