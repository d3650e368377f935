"""What a tool needs before it can work: its service's address and key."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from entities.interface import ConfigError, Declaration, Secrets


def service_url(secrets: Secrets, text: str, key: str, schemes: Sequence[str] = ("https", "http")) -> str:
    """The value of the setting `key`. The error does not quote it, since a URL may hold a secret."""
    url = secrets.expand(text).strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        usable = False
    if not usable:
        starts = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ConfigError(f"`{key}` must be a URL that starts with {starts}, with no user name or password.")
    return url


def credential(secrets: Secrets, name: str) -> str:
    """A variable's value, fit to stand in a header."""
    value = secrets.require(name).strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ConfigError(f"{name} must hold one line of ASCII text.")
    return value


def lacks_unless(
    ready: Callable[[Declaration, Secrets], object],
) -> Callable[[Declaration, Secrets], str | None]:
    """Make `Family.lacks` of the function that the tool itself calls, so that both say the same."""

    def lacks(entity: Declaration, secrets: Secrets) -> str | None:
        try:
            ready(entity, secrets)
        except ConfigError as error:
            return str(error)
        return None

    return lacks
