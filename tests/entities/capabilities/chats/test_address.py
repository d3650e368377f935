from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.chats.address import Address


@given(st.builds(Address, st.integers(), st.none() | st.integers(min_value=1), st.booleans()))
def test_an_address_is_read_back_from_its_text(address):
    assert Address.parse(str(address)) == address
