"""A part's features, one line of JSON each, written so that an answer needs no encoding."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.tiles.values import flatten

MAX_LINE_BYTES = 16 << 20
MAX_LINE_ITEMS = 1_500_000  # Commas and brackets, which bound the memory that parsing takes.
MAX_DEPTH = 32
MAX_VALUES = 250_000  # In the properties of one part.

_MAX_INDEX_BYTES = 4 << 20
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_SQUARED = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Feature).decode


def encode_line(feature: Feature) -> bytes:
    """Return a feature's JSON. Raise `BadInput` if no tile can hold it."""
    if "distance_m" in feature.properties:  # An answer puts its own there.
        rest = {name: value for name, value in feature.properties.items() if name != "distance_m"}
        feature = msgspec.structs.replace(feature, properties=rest)
    try:
        line = _encode(feature)
    except (RecursionError, UnicodeEncodeError):
        raise BadInput("a feature is nested too deeply, or its text is not Unicode") from None
    check_size(line)
    check_depth(line)
    if len(line) > 1024:
        _check_index_size(feature, min(_MAX_INDEX_BYTES, 32 * len(line)))
    return line


def _check_index_size(feature: Feature, spare_bytes: int) -> None:
    """Nested keys are indexed by their whole paths, which can be far longer than the JSON."""
    keys = set()
    for count, (key, value) in enumerate(flatten(feature.properties), 1):
        spare_bytes -= len(value) + (0 if key in keys else len(key.encode()))
        keys.add(key)
        if spare_bytes < 0 or count > MAX_VALUES:
            raise BadInput(
                f"a feature's properties may have at most {MAX_VALUES:,} values and 4 MiB"
            )


def check_size(line: bytes, spare: int = 0) -> None:
    if len(line) > MAX_LINE_ITEMS and (
        len(line) - spare > MAX_LINE_BYTES or sum(map(line.count, b",[{")) - spare > MAX_LINE_ITEMS
    ):
        raise BadInput("a feature may have at most 16 MiB, and about 500,000 vertices")


def check_depth(line: bytes) -> None:
    """`line` is a feature's valid JSON."""
    if line.count(b"{") + line.count(b"[") <= MAX_DEPTH:
        return
    brackets = _STRING.sub(b"", line).translate(_SQUARED, _NOT_BRACKETS)
    for _ in range(MAX_DEPTH + 1):  # The feature itself is one level.
        brackets = brackets.replace(b"[]", b"")
    if brackets:
        raise BadInput(f"a feature may be nested at most {MAX_DEPTH} deep")


def stubs_of(text: bytes, rows: Iterable[int] | None = None) -> list[bytes]:
    """Split lines into stubs: each feature's JSON up to where its distance goes."""
    lines = text.split(b"\n")[:-1]
    return [
        line[:-2] + (b'"distance_m":' if line.endswith(b"{}}") else b',"distance_m":')
        for line in (lines if rows is None else map(lines.__getitem__, rows))
    ]


def without_id(stub: bytes) -> bytes:
    """Some servers number the rows of each reply, so copies of one place may differ in id."""
    return stub[stub.find(b'"geometry":') :]


def splice(stubs: Sequence[bytes], endings: Sequence[bytes]) -> bytes:
    """Return a JSON array of features. An ending is a distance, then any further properties."""
    if not stubs:
        return b"[]"
    pieces = [b"}},"] * (3 * len(stubs) + 1)
    pieces[1::3], pieces[2::3] = stubs, endings
    pieces[0], pieces[-1] = b"[", b"}}]"
    return b"".join(pieces)


def feature_of(stub: bytes) -> Feature:
    feature = _decode(stub + b"0}}")
    del feature.properties["distance_m"]
    return feature
