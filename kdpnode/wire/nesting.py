"""Measure how deeply msgpack nests, without building any of it."""

# From the msgpack specification's table of formats.
_FIXED_BYTES = {
    **dict(zip(range(0xCA, 0xD4), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8), strict=True)),  # Numbers.
    **dict(zip(range(0xD4, 0xD9), (2, 3, 5, 9, 17), strict=True)),  # fixext.
    **{0xA0 + length: length for length in range(32)},  # fixstr.
}
# The size of the length field, and the bytes that follow beyond that length.
_SIZED = {
    0xC4: (1, 0),
    0xC5: (2, 0),
    0xC6: (4, 0),  # bin.
    0xC7: (1, 1),
    0xC8: (2, 1),
    0xC9: (4, 1),  # ext.
    0xD9: (1, 0),
    0xDA: (2, 0),
    0xDB: (4, 0),  # str.
}
# The size of the count field, and the values in each item.
_CONTAINERS = {0xDC: (2, 1), 0xDD: (4, 1), 0xDE: (2, 2), 0xDF: (4, 2)}


def excess(data: bytes, *, max_depth: int, max_values: int) -> str | None:
    """Say which limit the first value in `data` exceeds. Whether it is whole is not checked."""
    at, unread = 0, [1]  # The values still to come in each open container.
    for _ in range(max_values + 1):
        while unread and not unread[-1]:
            unread.pop()
        if not unread or at >= len(data):
            return None
        unread[-1] -= 1
        kind = data[at]
        at += 1
        if 0x80 <= kind <= 0x9F:  # fixmap, then fixarray.
            unread.append((kind & 0xF) * (2 if kind < 0x90 else 1))
        elif kind in _CONTAINERS:
            width, each = _CONTAINERS[kind]
            unread.append(int.from_bytes(data[at : at + width]) * each)
            at += width
        elif kind in _SIZED:
            width, more = _SIZED[kind]
            at += width + more + int.from_bytes(data[at : at + width])
        else:
            at += _FIXED_BYTES.get(kind, 0)
        if len(unread) > max_depth + 1:
            return f"nests deeper than {max_depth}"
    return f"holds more than {max_values} values"
