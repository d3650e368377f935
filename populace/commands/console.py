from entities.cli.client import Client
from populace import sign_in


def command() -> None:
    """Print a link that signs you in to the console. It holds your token, so keep it to yourself."""
    with Client() as client:
        client.request("GET", "/api/whoami")
        print(sign_in.link(client.url))
