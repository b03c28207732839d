"""Cut a provider's reply for one square into tiles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray
from zstandard import compress

from kdpnode.errors import BadInput, ProviderFailed
from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import Square
from kdpnode.geometry.shapes import bounding_box, bounding_disc, touches
from kdpnode.geometry.sphere import Box
from kdpnode.geometry.vectors import Floats, distances_m, unit_vectors
from kdpnode.tiles.lines import encode_line
from kdpnode.tiles.part import MAX_PLACES, MAX_TEXT_BYTES, pack
from kdpnode.tiles.shelf import Shelf

# A server picks places by their true coordinates, then prints them rounded, so a place may seem to
# lie this far outside the only square that has it. About a metre.
TOLERANCE_DEG = 1e-5
PART_BYTES = 40 << 10  # What one changed place costs a device.
LARGE_LINE_BYTES = 16 << 10  # A longer feature is a part of its own, which tiles share.
# A border comes again in the reply for each square that it meets, so this much of such features'
# JSON is remembered. Parsed, it takes five times the room.
LARGE_KEPT_BYTES = 4 << 20

_FINEST_LEVEL = 19  # 76 m.
_COLUMN_BYTES = 16  # Roughly what a place adds to a part besides its text.
_MAX_GROWTH = 1.5  # A split that copies more than this across borders does not help.

_Numbers: TypeAlias = NDArray[np.intp]

_large_lately = Shelf(LARGE_KEPT_BYTES)


class Cut(NamedTuple):
    square: Square
    parts: tuple[bytes, ...]
    places: int


def cut(features: Sequence[Feature], square: Square) -> list[Cut]:
    """Return tiles that exactly cover `square`. The features' order makes no difference."""
    try:
        cutter = _Cutter(features)
        return list(cutter.tiles(square, cutter.touching(square, np.arange(len(features)))))
    except (BadInput, OverflowError) as error:
        raise ProviderFailed(f"the provider sent a place that no tile can hold: {error}") from None


def widened(box: Box, margin_deg: float = TOLERANCE_DEG) -> Box:
    return Box(
        box.west - margin_deg, box.south - margin_deg, box.east + margin_deg, box.north + margin_deg
    )


class _Cutter:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._lines: list[bytes] = []
        self._shared: dict[int, bytes] = {}  # The parts of the large features.
        boxes = []
        for number, feature in enumerate(features):
            line, box, part = _prepared(feature)
            self._lines.append(line)
            boxes.append(box)
            if part:
                self._shared[number] = part
        self._sizes = np.fromiter(map(len, self._lines), np.int64) + 1
        self._large = self._sizes > LARGE_LINE_BYTES
        self._boxes = np.fromiter(map(astuple, boxes), (float, 4))
        self._discs = _discs_round(features, self._boxes)
        self._unique_ids = _ids_name_places(features)

    def touching(self, square: Square, numbers: _Numbers) -> _Numbers:
        box = widened(square.box)
        west, south, east, north = self._boxes[numbers].T
        near = (west <= box.east) & (east >= box.west) & (south <= box.north) & (north >= box.south)
        inside = (west >= box.west) & (east <= box.east)
        inside &= (south >= box.south) & (north <= box.north)
        # A large shape goes wherever its box does, as listing it costs only a digest.
        for at in (near & ~inside & ~self._large[numbers]).nonzero()[0]:
            near[at] = touches(self._features[numbers[at]].geometry, box)
        return numbers.compress(near)

    def tiles(self, square: Square, numbers: _Numbers) -> Iterator[Cut]:
        small = numbers[~self._large[numbers]]
        parts = self._one_part(small)
        if parts is None and square.level < _FINEST_LEVEL:
            shares = [(child, self.touching(child, numbers)) for child in square.children()]
            copied = sum(self._sizes[share[~self._large[share]]].sum() for _, share in shares)
            if copied <= _MAX_GROWTH * self._sizes[small].sum():
                for child, share in shares:
                    yield from self.tiles(child, share)
                return
        if parts is None:
            parts = self._several_parts(np.array(self._in_order(small)))
        parts += [self._shared[n] for n in self._in_order(numbers[self._large[numbers]])]
        yield Cut(square, tuple(parts), len(numbers))

    def _one_part(self, numbers: _Numbers) -> list[bytes] | None:
        """Return the one part that holds these places, if any is needed, or None if too many."""
        if not len(numbers):
            return []
        if len(numbers) > MAX_PLACES or self._sizes[numbers].sum() > MAX_TEXT_BYTES:
            return None
        ordered = self._in_order(numbers)
        lines = [self._lines[number] for number in ordered]
        text = b"".join(lines)
        if len(numbers) > 1 and len(compress(text, 1)) + _COLUMN_BYTES * len(numbers) > PART_BYTES:
            return None  # A quick guess saves building an index that would be thrown away.
        places = [self._features[number] for number in ordered]
        part = pack(places, lines, self._discs[ordered], unique_ids=self._unique_ids)
        return [part] if len(part) <= PART_BYTES or len(numbers) == 1 else None

    def _several_parts(self, numbers: _Numbers) -> list[bytes]:
        halves = np.array_split(numbers, 2)
        return [
            part for half in halves for part in self._one_part(half) or self._several_parts(half)
        ]

    def _in_order(self, numbers: _Numbers) -> list[int]:
        return sorted(numbers.tolist(), key=self._lines.__getitem__)


def _prepared(feature: Feature) -> tuple[bytes, Box, bytes | None]:
    """Return its line, its box, and if it is large its part, which nothing else affects.

    Features never change, so a provider that hands over the same object again saves this work.
    """
    known: tuple[Feature, bytes, Box, bytes] | None = _large_lately.get(id(feature))
    if known:
        return known[1:]
    line, box = encode_line(feature), bounding_box(feature.geometry)
    if len(line) < LARGE_LINE_BYTES:
        return line, box, None
    disc = _discs_round([feature], np.array([astuple(box)], float))
    part = pack([feature], [line], disc, unique_ids=False)
    if len(line) <= LARGE_KEPT_BYTES:  # With the feature, so that no other gets its id.
        _large_lately.put(id(feature), (feature, line, box, part), len(line))
    return line, box, part


def _discs_round(features: Sequence[Feature], boxes: Floats) -> Floats:
    west, south, east, north = boxes.T
    lons, lats = (west + east) / 2, (south + north) / 2
    centres = unit_vectors(lons, lats)
    radii_m = np.maximum(*(distances_m(unit_vectors(west, lat), centres) for lat in (south, north)))
    for at in (east - west > 180).nonzero()[0]:  # It may be cut at the antimeridian.
        disc = bounding_disc(features[at].geometry)
        lons[at], lats[at], radii_m[at] = disc.centre.lon, disc.centre.lat, disc.radius_m
    # A shape's disc is rounded, so that it compresses and is the same on any machine.
    rounded = np.round(lons * 2**17) / 2**17, np.round(lats * 2**17) / 2**17, np.ceil(radii_m) + 1
    exact = lons, lats, np.zeros(len(lons))
    return np.where((west == east) & (south == north), exact, rounded).T.copy()


def _ids_name_places(features: Sequence[Feature]) -> bool:
    """Ids do not if two places share one, or if they look like the numbers of the reply's rows."""
    ids = [str(feature.id) for feature in features if feature.id is not None]
    last_row = 1.5 * len(ids) + 2  # Some rows may have been left out.
    numbered = all(id.isdecimal() and len(id) < 10 and int(id) <= last_row for id in ids)
    return len(set(ids)) == len(ids) and not numbered
