from populace import sign_in
from populace.client import Client


def command() -> None:
    """Print a link that signs you in to the console. It holds your token, so keep it to yourself."""
    with Client() as client:
        client.request("GET", "/api/whoami")
        print(sign_in.link(client.url))
