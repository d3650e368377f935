from hypothesis import given
from hypothesis import strategies as st

from entities.capabilities.memory.hamming import Planes

strings = st.binary(min_size=2, max_size=2)


@given(
    st.lists(st.dictionaries(st.integers(0, 70), strings), max_size=3),
    strings,
    st.sets(st.integers(0, 70)),
    st.integers(1, 8),
)
def test_it_finds_what_comparing_each_string_would(puts, query, left_out, count):
    planes, kept = Planes(), {}
    for some in puts:
        planes.put(some)
        kept |= some
    among = kept.keys() - left_out
    ranked = sorted(among, key=lambda n: ((int.from_bytes(kept[n]) ^ int.from_bytes(query)).bit_count(), -n))
    assert sorted(planes.closest(query, sum(1 << n for n in among), count)) == sorted(ranked[:count])
