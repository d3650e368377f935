"""The link that signs a token's holder in to the console."""

import os
import sys
from urllib.parse import quote

from entities.base.home import Home


def link(url: str) -> str:
    """The token is in the fragment, which a browser sends to no server."""
    return f"{url}/#token={quote(Home.of(os.environ).token(os.environ), safe='')}"


def announcement(url: str) -> str:
    """Output that goes anywhere but to a terminal may be kept as a log, so it gets no token."""
    if sys.stdout.isatty():
        return f"Console: {link(url)}"
    return f"Console: {url}/ (`populace console` prints a link that signs you in)"
