"""Which tiles lie in an area, and whether they leave a gap in it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, takewhile
from math import asin, ceil, cos, degrees, floor, inf, radians, sin
from operator import or_
from typing import NamedTuple, TypeAlias

from kdpnode.geometry.grid import COARSEST_LEVEL, Square, gap_m, holes, squares_under
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Disc, Point
from kdpnode.tiles.cut import TOLERANCE_DEG

Bounds: TypeAlias = tuple[float, float, float, float]  # West, south, east, north.

# Bounds are multiples of this many degrees, as the grid's lines are, so their areas are exact.
_STEP = 2.0**-19
_WORLD = squares_under(Disc(Point(0, 0), 4 * EARTH_RADIUS_M), COARSEST_LEVEL)


class HeldTile(NamedTuple):
    square: Square
    fetched_at: float
    parts: tuple[bytes, ...]  # Digests.


class Uncovered(Exception):
    """An exact answer surely needs these discs, and they are not all held."""

    def __init__(self, needed: list[Disc], covered_m: float = 0.0) -> None:
        super().__init__("the tiles held do not cover the query")
        self.needed = needed
        self.covered_m = covered_m  # The same query within less than this would be covered.


def bounds_round(point: Point, radius_m: float) -> list[Bounds]:
    """Return a box that holds a disc with the tolerance, or two across the antimeridian."""
    arc = radius_m / EARTH_RADIUS_M + radians(TOLERANCE_DEG)
    south = floor((point.lat - degrees(arc)) / _STEP) * _STEP
    north = ceil((point.lat + degrees(arc)) / _STEP) * _STEP
    if south <= -90 or north >= 90:
        return [(-180, max(south, -90), 180, min(north, 90))]
    half = degrees(asin(min(1.0, sin(arc) / cos(radians(point.lat)))))
    west, east = floor((point.lon - half) / _STEP) * _STEP, ceil((point.lon + half) / _STEP) * _STEP
    if west < -180:
        return [(-180, south, east, north), (west + 360, south, 180, north)]
    if east > 180:
        return [(west, south, 180, north), (-180, south, east - 360, north)]
    return [(west, south, east, north)]


class Boxes:
    """The boxes of some squares, which go by their place in the list.

    A set of boxes is an integer with one bit for each. Squares share few edges, so the set that
    lies on one side of each edge is worked out beforehand.
    """

    def __init__(self, squares: Iterable[Square]) -> None:
        self.boxes = boxes = [square.box for square in squares]
        self._wests, self._by_west = _up_to(box.west for box in boxes)
        self._souths, self._by_south = _up_to(box.south for box in boxes)
        self._easts, self._by_east = _up_to(-box.east for box in boxes)
        self._norths, self._by_north = _up_to(-box.north for box in boxes)

    def touching(self, area: Sequence[Bounds]) -> list[int]:
        found, numbers = 0, []
        for west, south, east, north in area:
            found |= (
                self._by_west[bisect_right(self._wests, east)]
                & self._by_south[bisect_right(self._souths, north)]
                & self._by_east[bisect_right(self._easts, -west)]
                & self._by_north[bisect_right(self._norths, -south)]
            )
        while found:
            numbers.append(number := found.bit_length() - 1)
            found ^= 1 << number
        return numbers[::-1]


def _up_to(edges: Iterable[float]) -> tuple[list[float], list[int]]:
    """Return the distinct edges in order, and for each n the boxes that have one of the first n."""
    boxes: defaultdict[float, int] = defaultdict(int)
    for number, edge in enumerate(edges):
        boxes[edge] |= 1 << number
    ordered = sorted(boxes)
    return ordered, list(accumulate(map(boxes.__getitem__, ordered), or_, initial=0))


class Coverage:
    def __init__(self, tiles: Sequence[HeldTile]) -> None:
        self.tiles = tiles
        self.held = Boxes(tile.square for tile in tiles)

    def numbered(self, numbers: Iterable[int]) -> tuple[HeldTile, ...]:
        return tuple(map(self.tiles.__getitem__, numbers))

    def fills(self, area: Sequence[Bounds], numbers: Sequence[int]) -> bool:
        """Say whether these tiles cover all of the area. Tiles never overlap, so areas add up."""
        for west, south, east, north in area:
            missing = (east - west) * (north - south)
            for number in numbers:
                box = self.held.boxes[number]
                w, s, e, n = box.west, box.south, box.east, box.north
                width = (e if e < east else east) - (w if w > west else west)
                height = (n if n < north else north) - (s if s > south else south)
                if width > 0 and height > 0:
                    missing -= width * height
            if missing:
                return False
        return True

    def covered_m(self, point: Point, radius_m: float) -> float:
        """Return the distance to the nearest ground that is not held, if within the radius."""
        near = self.holes.touching(bounds_round(point, radius_m))
        nearest_m = min((gap_m(point, self.holes.boxes[number]) for number in near), default=inf)
        return nearest_m if nearest_m <= radius_m else inf

    @cached_property
    def holes(self) -> Boxes:
        """All the ground that is not held."""
        held = {tile.square for tile in self.tiles}
        divided: set[Square] = set()
        for tile in self.tiles:
            divided.update(list(takewhile(lambda s: s not in divided, tile.square.ancestors())))
        return Boxes(
            hole for top in _WORLD for hole in holes(top, held.__contains__, divided.__contains__)
        )
