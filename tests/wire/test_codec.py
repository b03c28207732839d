import tracemalloc
from math import nan

import msgpack
import pytest
from hypothesis import given, settings

from kdpnode.wire.codec import LENGTH_BYTES, ProtocolError, decode_frame, encode_frame
from kdpnode.wire.limits import MAX_LOOKUP_KEYS, MAX_NESTING
from kdpnode.wire.links import Heartbeat
from tests.wire.properties import bodies, body_of, check_neighbourhood, messages, serials, values

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
KEY = bytes(16)
LAYER = ["places", []]


@seeded
@given(serials, messages)
def test_a_message_survives_the_wire(serial, message):
    frame = encode_frame(serial, message)
    assert int.from_bytes(frame[:LENGTH_BYTES]) == len(frame) - LENGTH_BYTES
    assert encode_frame(*decode_frame(frame[LENGTH_BYTES:])) == frame


@seeded
@given(bodies, serials)
def test_any_bytes_give_a_message_or_a_protocol_error(body, seed):
    check_neighbourhood(body, seed)


@seeded
@given(messages, values)
def test_appended_fields_change_nothing(message, extra):
    serial, name, fields = msgpack.unpackb(body_of(message))
    _, read = decode_frame(msgpack.packb([serial, name, [*fields, extra], extra]))
    assert body_of(read) == body_of(message)


@settings(seeded, max_examples=20)
@given(messages)
def test_a_truncated_frame_or_one_with_trailing_bytes_is_refused(message):
    body = body_of(message)
    for damaged in [body + b"\x00", *(body[:end] for end in range(0, len(body), 7))]:
        with pytest.raises(ProtocolError):
            decode_frame(damaged)


@pytest.mark.parametrize("level", [b"\x91", b"\x81\x00", b"\xdc\x00\x01"], ids=bytes.hex)
def test_nesting_is_limited_in_arrays_and_maps(level):
    def frame(depth):
        return b"\x93\x01\xa9Heartbeat\x91" + level * (depth - 2) + b"\x00"

    assert decode_frame(frame(MAX_NESTING)) == (1, Heartbeat())
    for depth in (MAX_NESTING + 1, 100_000):
        with pytest.raises(ProtocolError, match="deeper"):
            decode_frame(frame(depth))


@pytest.mark.parametrize("header", [b"\xdd", b"\xdf", b"\xc6", b"\xdb"], ids=bytes.hex)
def test_a_declared_length_reserves_no_memory(header):
    tracemalloc.start()
    try:
        with pytest.raises(ProtocolError):
            decode_frame(b"\x93\x01\xa5Found\x92" + header + b"\x0f\xff\xff\xff")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Splice", [KEY], [KEY[1:]]),
        ("Ping", ["place", 0, 0], ["place", -1, 0]),
        ("Describe", ["place"], ["third"]),
        ("Refused", ["é" * 1000], ["é" * 1001]),
        ("Find", ["place", [KEY] * MAX_LOOKUP_KEYS], ["place", [KEY] * (MAX_LOOKUP_KEYS + 1)]),
        ("Meet", ["place", [KEY, [[KEY, "a:1"]]]], ["place", [KEY, []]]),
        ("Greeting", [2, 1, 1.0], [2, 1, nan]),
        (
            "Fetch",
            [LAYER, 1000, [[{"lat": 90, "lon": 0}, 1, None]]],
            [LAYER, 1000, [[{"lat": 91, "lon": 0}, 1, None]]],
        ),
    ],
)
def test_a_field_outside_its_range_is_refused(name, good, bad):
    assert type(decode_frame(msgpack.packb([1, name, good]))[1]).__name__ == name
    with pytest.raises(ProtocolError):
        decode_frame(msgpack.packb([1, name, bad]))
