"""The guard as a pure function: nothing here connects, and no name is really looked up."""

from contextlib import suppress
from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ConfigError, Refused
from entities.gates.addresses import Guard, is_public


def answering(*addresses):
    async def resolver(host, port):
        return addresses

    return resolver


PRIVATE = """
    127.0.0.1 127.255.0.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.7.7 100.64.0.1
    100.127.255.255 198.18.0.1 192.0.0.8 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fe80::1%25eth0] [fd00::1]
    [fec0::1] [ff02::1] [::ffff:127.0.0.1] [::ffff:a00:1] [::10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1]
    [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [2001:db8::1] localhost LOCALHOST. app.localhost ｌocalhost
""".split()  # noqa: SIM905


@pytest.mark.parametrize("host", PRIVATE)
def test_private_hosts_are_refused(host):
    with pytest.raises(Refused, match="not at a public address") as refusal:
        Guard().check_url(f"https://{host}/")
    assert refusal.value.gate == "network"


@pytest.mark.parametrize(
    "host", ["11.0.0.1", "172.32.0.1", "100.128.0.1", "2600::1", "64:ff9b::b00:1", "2002:b00:1::"]
)
async def test_public_addresses_need_no_look_up(host):
    assert await Guard(resolver=None).resolve(host, 443) == [host]


@pytest.mark.parametrize(
    "host",
    ["2130706433", "0x7f000001", "0x7F.1", "0177.0.0.1", "127.1", "127.0.0.1.", "0", "１２７。０。０。１"],
)
def test_odd_spellings_of_numbers_are_refused_even_where_the_address_is_allowed(host):
    with pytest.raises(Refused, match="four plain decimals"):
        Guard(["127.0.0.0/8"]).check_url(f"https://{host}/")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://a.test/", "must start with https://"),
        ("a.test/page", "must start with https://"),
        ("file:///notes.txt", "must start with https://"),
        ("https://me:hunter2@a.test/", "user name"),
        ("https://a.test\\@b.test/", "user name"),
        ("https:///path", "malformed"),
        ("https://a.test:99999/", "malformed"),
        ("https://a.test:0/", "malformed"),
        ("https://[::1/", "malformed"),
        ("https://a..test/", "not a host name"),
        ("https://%6cocalhost/", "not a host name"),
        ("https://a.test/\r\nX: y", "control character"),
        ("https://a.test/" + "x" * 9000, "longer than"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        Guard().check_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("allow", "admitted", "refused"),
    [
        ("10.1.0.0/16", "10.1.2.3", "10.2.0.1"),
        (" 10.1.2.3/16 ", "[::ffff:10.1.9.9]", "[64:ff9b::10.1.9.9]"),
        ("127.0.0.1", "localhost", "127.0.0.2"),
        ("LocalHost", "localhost.", "127.0.0.1"),
        ("[::1]", "[0:0::1]", "127.0.0.1"),
        ("fd00::/8", "[fd12::1]", "[fe80::1]"),
    ],
)
def test_an_entry_opens_what_it_names_and_no_more(allow, admitted, refused):
    Guard([allow]).check_url(f"HTTP://{admitted}:8080/", ("http",))
    with pytest.raises(Refused):
        Guard([allow]).check_url(f"https://{refused}/")


@pytest.mark.parametrize("entry", ["", "10.0.0.0/33", "10.0.0", "wiki:8080", "https://wiki.test", "*.test"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ConfigError, match="Write a CIDR") as error:
        Guard([entry])
    assert repr(entry) in str(error.value)


async def test_only_admitted_addresses_are_given_to_connect_to():
    guard = Guard(resolver=answering("10.0.0.1", "11.0.0.1", "::1", "2600::1", "11.0.0.1"))
    assert await guard.resolve("mixed.test", 443) == ["11.0.0.1", "2600::1"]


async def test_an_allowed_name_opens_neither_its_subdomains_nor_its_address():
    guard = Guard(["Bücher.test"], answering("10.0.0.7"))
    assert await guard.resolve("xn--bcher-kva.test.", 443) == ["10.0.0.7"]
    with pytest.raises(Refused) as refusal:
        await guard.resolve("sub.bücher.test", 443)
    assert "10.0.0.7" not in str(refusal.value)
    with pytest.raises(Refused):
        await guard.resolve("10.0.0.7", 443)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_inside_any_ipv6_address(address):
    carriers = [f"::ffff:{address}", f"64:ff9b::{address}", (0x2002 << 112) | (int(address) << 80) | 1]
    assert {is_public(IPv6Address(carrier)) for carrier in carriers} == {is_public(address)}


@given(st.ip_addresses(v=4))
def test_nothing_is_public_that_python_knows_to_be_private(address):
    assert address.is_global or not is_public(address)


@given(st.text() | st.text("[]:.@%/\\0x1f-é。"))
def test_any_text_passes_or_is_refused(text):
    with suppress(Refused):
        Guard().check_url(f"https://{text}")
