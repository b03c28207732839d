import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdpnode.wire.codec import MAX_UNFAMILIAR_VALUES, ProtocolError, decode_frame
from kdpnode.wire.nesting import excess

# Bytes that would open an array if they were misread, in every format that can hold them.
SIZES = [0, 1, 2, 3, 4, 8, 16, 31, 32, 256, 65_536]
LEAVES = [
    *(None, True, 1.5, -1, 0x91, 0x9191, 0x91919191, 2**64 - 111, -111, -28271, -(2**31), -(2**63)),
    *(b"\x91" * size for size in SIZES),
    *("ё" * (size // 2) for size in SIZES),
    *(msgpack.ExtType(1, b"\x91" * size) for size in SIZES),
]
values = st.recursive(
    st.sampled_from([*LEAVES, [0] * 16, dict.fromkeys(range(16))]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.integers(), inner, max_size=3),
    max_leaves=12,
)


def depth(value):
    if type(value) not in (list, dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(values, st.booleans())
def test_the_depth_is_that_of_the_decoded_value(value, single_floats):
    data = msgpack.packb([*LEAVES, [value]], use_single_float=single_floats)
    assert excess(data, max_depth=depth(value) + 2, max_values=10_000) is None
    assert "deeper" in excess(data, max_depth=depth(value) + 1, max_values=10_000)


def test_a_frame_of_countless_unknown_values_is_refused():
    def frame(values):
        return msgpack.packb([1, "FromTheFuture", [0] * (values - 4)])

    assert decode_frame(frame(MAX_UNFAMILIAR_VALUES)) == (1, None)
    with pytest.raises(ProtocolError, match="values"):
        decode_frame(frame(MAX_UNFAMILIAR_VALUES + 1))
