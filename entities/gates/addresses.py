"""Keeps outgoing connections away from this machine and its network.

A name can resolve to one address when it is checked and to another when it is used. So `check_url` only
refuses early what can never pass; the gate is to connect to nothing but what `resolve` returned.
"""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from entities.base.errors import ConfigError, Refused

Address = IPv4Address | IPv6Address
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

MAX_URL_CHARS = 8192

# Spelled out because `ipaddress.is_global` changes between patch releases of Python.
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT, and many overlay networks
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, Teredo among them
        "2001:db8::/32",
        "3fff::/20",
    )
)
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_LOOPBACK: tuple[Address, ...] = (IPv4Address("127.0.0.1"), IPv6Address("::1"))

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


def is_public(address: Address) -> bool:
    """An IPv6 address that carries an IPv4 address (mapped, NAT64, 6to4) is judged by the one it carries."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if carried := address.ipv4_mapped or address.sixtofour:
            return is_public(carried)
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in network for network in _NOT_PUBLIC)


async def system_resolver(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(endpoint[0]) for *_, endpoint in found]


class Guard:
    """Admits public addresses, and the CIDRs, addresses and host names in `allow`."""

    def __init__(self, allow: Sequence[str] = (), resolver: Resolver = system_resolver) -> None:
        self._resolver = resolver
        entries = [_read_entry(entry) for entry in allow]
        self._names = {entry for entry in entries if isinstance(entry, str)}
        self._networks = [entry for entry in entries if not isinstance(entry, str)]

    def check_url(self, url: str, schemes: Sequence[str] = ("https",)) -> None:
        """Raise `Refused` for a URL that is wrong whatever its host resolves to. Nothing is looked up."""
        if len(url) > MAX_URL_CHARS:
            raise _refused(f"The URL is longer than {MAX_URL_CHARS} characters.")
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", url):
            raise _refused("The URL holds a control character.")
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise _refused("The URL's host or port is malformed.") from None
        if parts.scheme not in schemes:
            raise _refused(f"The URL must start with {' or '.join(f'{scheme}://' for scheme in schemes)}.")
        if "@" in parts.netloc:
            raise _refused("The URL can't hold a user name or password.")
        if not parts.hostname or port == 0:
            raise _refused("The URL's host or port is malformed.")
        self._check_host(parts.hostname)

    async def resolve(self, host: str, port: int) -> list[str]:
        """Those of the host's addresses that may be connected to, in the resolver's order.

        Raises `Refused` if there are none, and `OSError` if the name can't be looked up.
        """
        checked = self._check_host(host)
        if not isinstance(checked, str):
            return [str(checked)]
        # The final dot is kept, since it turns the resolver's search list off.
        found = await self._resolver(checked + "." * host.endswith("."), port)
        admitted = [each for each in found if checked in self._names or self._admits(ip_address(each))]
        if not admitted:
            raise _private(checked)
        return list(dict.fromkeys(admitted))

    def _check_host(self, text: str) -> Address | str:
        try:
            host = _read_host(text)
        except ValueError as error:
            raise _refused(f"The URL's host {error}.") from None
        if not isinstance(host, str):
            admitted = self._admits(host)
        else:
            is_local = host.rpartition(".")[2] == "localhost"
            admitted = not is_local or host in self._names or any(map(self._admits, _LOOPBACK))
        if not admitted:
            raise _private(host)
        return host

    def _admits(self, address: Address) -> bool:
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return is_public(address) or any(address in network for network in self._networks)


def _read_host(text: str) -> Address | str:
    """An address, or a name in lower-case ASCII with no final dot."""
    try:
        return ip_address(text.removeprefix("[").removesuffix("]"))
    except ValueError:
        pass
    try:
        name = text.encode("idna").decode().lower().removesuffix(".")
    except UnicodeError:
        name = ""
    if not _NAME.fullmatch(name):
        raise ValueError("is not a host name or an address")
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        # Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all in the same way.
        raise ValueError("is a number, but not an address written as four plain decimals")
    return name


def _read_entry(entry: str) -> IPv4Network | IPv6Network | str:
    try:
        host = entry.strip() if "/" in entry else _read_host(entry.strip())
        return host if isinstance(host, str) and "/" not in host else ip_network(host, strict=False)
    except ValueError:
        raise ConfigError(
            f"{entry!r} can't be allowed under `network`. Write a CIDR such as 10.0.0.0/8, an address, "
            "or a host name with no scheme, port or wildcard."
        ) from None


def _private(host: Address | str) -> Refused:
    return _refused(f"{host} is not at a public address, and the fleet's `network` settings don't allow it.")


def _refused(message: str) -> Refused:
    return Refused(message, gate="network")
