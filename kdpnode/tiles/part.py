"""A part of a tile: the same bytes on the wire and on disk. See protocol/tile-format.md."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import filterfalse
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import bounding_box
from kdpnode.geometry.vectors import Floats, unit_vectors
from kdpnode.tiles.index import Index, StoredIndex, build_index
from kdpnode.tiles.lines import MAX_VALUES, check_depth, check_size, feature_of, stubs_of
from kdpnode.tiles.plain import is_plain
from kdpnode.wire.limits import MAX_PART_BYTES

MAGIC = b"KDPT\x01"  # The last byte is the format's version.
MAX_PLACES = 1024
MAX_TEXT_BYTES = 256 << 10  # Of a part with several places.
MAX_UNPACKED_BYTES = 24 << 20

_LEVEL = 7


class DamagedTile(Exception):
    """These bytes are not a part that this release can search."""


class _Stored(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    unique_ids: bool
    discs: bytes
    index: StoredIndex
    text: bytes


class Columns(NamedTuple):
    """All of a part but its text."""

    # One column a place: its bounding disc's centre as a unit vector, then the disc's radius in
    # metres, which is 0 for a point and for nothing else.
    discs: Floats
    properties: Index
    unique_ids: bool  # In the provider's whole reply, an id named one place.


_decode = msgspec.msgpack.Decoder(_Stored).decode


def digest(part: bytes) -> bytes:
    return sha256(part).digest()


def pack(
    places: Sequence[Feature], lines: Sequence[bytes], discs: Floats, *, unique_ids: bool
) -> bytes:
    """Return the part that holds these places. Raise `OverflowError` if it would be too large.

    Each place has a line, and a row in `discs`: a longitude, a latitude and a radius in metres.
    """
    # Like bytes of like numbers side by side compress better.
    planes = discs.astype("<f8").view(np.uint8).T.tobytes()
    index = build_index(place.properties for place in places)
    stored = msgspec.msgpack.encode(_Stored(unique_ids, planes, index, b"\n".join([*lines, b""])))
    part = MAGIC + zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(stored)
    if len(part) > MAX_PART_BYTES or len(stored) > MAX_UNPACKED_BYTES or _overfull(index):
        raise OverflowError("the places do not fit in a part")
    return part


def unpack(part: bytes) -> tuple[Columns, bytes]:
    """Return a part's columns and its text."""
    if not part.startswith(MAGIC):
        raise DamagedTile("a tile is damaged, or in the format of another release")
    frame = memoryview(part)[len(MAGIC) :]
    try:
        size = zstandard.get_frame_parameters(frame).content_size
        if len(part) > MAX_PART_BYTES or not 0 < size <= MAX_UNPACKED_BYTES:
            raise ValueError("it is too large")
        stored = _decode(zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False))
        planes = np.frombuffer(stored.discs, np.uint8).reshape(24, -1)
        if not 0 < planes.shape[1] <= MAX_PLACES or _overfull(stored.index):
            raise ValueError("it has too many places or values")
        discs = _read_discs(planes)
        return Columns(discs, Index(stored.index, len(planes[0])), stored.unique_ids), stored.text
    except (zstandard.ZstdError, ValueError, RecursionError) as error:
        raise DamagedTile("a tile is damaged") from error


def check(part: bytes) -> None:
    """Raise `DamagedTile` unless every search can use these bytes, whoever made them."""
    columns, text = unpack(part)
    places = columns.discs.shape[1]
    if text.count(b"\n") != places or (places > 1 and len(text) > MAX_TEXT_BYTES):
        raise DamagedTile("a tile's features do not match its columns")
    stubs, small = stubs_of(text), len(text) <= MAX_TEXT_BYTES
    del text
    try:
        for stub in filterfalse(is_plain, stubs) if small else stubs:
            check_size(stub, spare=len(b',"distance_m":'))
            stub.decode()  # Parsing skips unknown members without looking at their text.
            bounding_box(feature_of(stub).geometry)
            check_depth(stub + b"0}}")
    except (ValueError, KeyError, RecursionError) as error:
        raise DamagedTile("a tile holds a malformed feature") from error


def content_digest(part: bytes) -> bytes:
    """Return what is the same for one content, whichever release of zstd has compressed it."""
    return digest(zstandard.ZstdDecompressor().decompress(memoryview(part)[len(MAGIC) :]))


def features(part: bytes) -> list[Feature]:
    return [feature_of(stub) for stub in stubs_of(unpack(part)[1])]


def _read_discs(planes: NDArray[Any]) -> Floats:
    lons, lats, radii_m = numbers = planes.T.copy().view("<f8").T
    with np.errstate(invalid="ignore"):
        if not ((abs(numbers).max(axis=1) <= (180, 90, 3e7)).all() and radii_m.min() >= 0):
            raise ValueError("a place is off the map")
    return np.vstack([unit_vectors(lons, lats), radii_m])


def _overfull(index: StoredIndex) -> bool:
    counts = len(index.key_sizes) // 4, len(index.value_sizes) // 2, len(index.rows) // 2
    return max(counts) > MAX_VALUES
