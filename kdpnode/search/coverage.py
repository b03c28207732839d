"""Which tiles lie in an area, and whether they leave a gap in it."""

from collections.abc import Sequence
from functools import cached_property
from math import asin, ceil, cos, degrees, floor, inf, radians, sin
from typing import NamedTuple, TypeAlias

import numpy as np

from kdpnode.geometry.grid import COARSEST_LEVEL, Square, gap_m, holes, squares_under
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Disc, Point
from kdpnode.tiles.cut import TOLERANCE_DEG

Bounds: TypeAlias = tuple[float, float, float, float]  # West, south, east, north.

# Bounds are multiples of this many degrees, as the grid's lines are, so their areas are exact.
_STEP = 2.0**-19


class HeldTile(NamedTuple):
    square: Square
    fetched_at: float
    parts: tuple[bytes, ...]  # Digests.


class Uncovered(Exception):
    """An exact answer surely needs these discs, and they are not all held."""

    def __init__(self, needed: list[Disc]) -> None:
        super().__init__("the tiles held do not cover the query")
        self.needed = needed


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


class Coverage:
    """Tiles go by their place in `tiles`."""

    def __init__(self, tiles: Sequence[HeldTile]) -> None:
        self.tiles = tiles
        self.bounds = [(b.west, b.south, b.east, b.north) for b in (t.square.box for t in tiles)]
        # With two signs turned, one comparison tells whether boxes overlap.
        self._signed = (np.array(self.bounds).reshape(-1, 4) * (1, 1, -1, -1)).T.copy()

    def touching(self, area: Sequence[Bounds]) -> list[int]:
        found: list[int] = []
        for west, south, east, north in area:
            within = self._signed <= np.array((east, north, -west, -south))[:, None]
            found += np.logical_and.reduce(within).nonzero()[0].tolist()
        return found if len(area) == 1 else sorted(set(found))

    def fills(self, area: Sequence[Bounds], numbers: Sequence[int]) -> bool:
        """Say whether these tiles cover all of the area. Tiles never overlap, so areas add up."""
        for west, south, east, north in area:
            missing = (east - west) * (north - south)
            for number in numbers:
                w, s, e, n = self.bounds[number]
                width = (e if e < east else east) - (w if w > west else west)
                height = (n if n < north else north) - (s if s > south else south)
                if width > 0 and height > 0:
                    missing -= width * height
            if missing:
                return False
        return True

    def covered_m(self, point: Point, radius_m: float) -> float:
        """Return the distance to the nearest ground that is not held, if within the radius."""
        gaps_m = [
            gap_m(point, hole.box)
            for top in squares_under(Disc(point, radius_m), COARSEST_LEVEL)
            for hole in self.holes_in(top)
        ]
        return min((gap for gap in gaps_m if gap <= radius_m), default=inf)

    def holes_in(self, top: Square) -> list[Square]:
        if top not in self._holes:
            held = {tile.square for tile in self.tiles}
            self._holes[top] = list(holes(top, held.__contains__, self._divided.__contains__))
        return self._holes[top]

    @cached_property
    def _holes(self) -> dict[Square, list[Square]]:
        return {}

    @cached_property
    def _divided(self) -> set[Square]:
        divided: set[Square] = set()
        for tile in self.tiles:
            for square in tile.square.ancestors():
                if square in divided:
                    break
                divided.add(square)
        return divided
