"""The fixed grid in which providers are asked and tiles are cut, the same for every device.

Level z has rows 360/2^z degrees high. A row has a power of two of columns, chosen so that a square
is one to two times as wide as high on the ground. So each square is exactly its children.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import asin, atan2, cos, degrees, floor, log2, radians, sin
from typing import Self

from msgspec import Struct

from kdpnode.geometry.sphere import (
    EARTH_RADIUS_M,
    METRES_PER_DEGREE,
    Box,
    Disc,
    Point,
    distance_m,
    wrap_longitude,
)

COARSEST_LEVEL = 2
FINEST_LEVEL = 22  # About 10 m.


class Square(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One box of the grid. Rows count from the south pole, and columns from longitude −180."""

    level: int
    row: int
    column: int

    def __post_init__(self) -> None:
        if not (
            COARSEST_LEVEL <= self.level <= FINEST_LEVEL
            and 0 <= self.row < 2 ** (self.level - 1)
            and 0 <= self.column < _columns(self.level, self.row)
        ):
            raise ValueError("the grid has no such square")

    def __repr__(self) -> str:
        return f"Square({self.level}, …)"  # Keeps places out of logs and tracebacks.

    @classmethod
    def at(cls, point: Point, level: int) -> Self:
        row = min(floor((point.lat + 90) / 360 * 2**level), 2 ** (level - 1) - 1)
        columns = _columns(level, row)
        return cls(level, row, min(floor((point.lon + 180) / 360 * columns), columns - 1))

    @property
    def box(self) -> Box:
        return _box(self)

    @property
    def centre(self) -> Point:
        box = self.box
        return Point((box.south + box.north) / 2, (box.west + box.east) / 2)

    def ancestor(self, level: int) -> "Square":
        """Return the square of a level no finer than this one's that holds it."""
        row = self.row >> (self.level - level)
        column = self.column * _columns(level, row) // _columns(self.level, self.row)
        return Square(level, row, column)

    def ancestors(self, coarsest: int = COARSEST_LEVEL) -> Iterator["Square"]:
        """Yield the squares that hold this one, smallest first, starting with itself."""
        return iter(_ancestors(self, coarsest))

    def holds(self, other: "Square") -> bool:
        return other.level >= self.level and other.ancestor(self.level) == self

    def children(self) -> list["Square"]:
        return list(_children(self))


# An atlas asks these of the same few squares again and again.


@lru_cache(maxsize=4096)
def _box(square: Square) -> Box:
    height, width = 360 / 2**square.level, 360 / _columns(square.level, square.row)
    west, south = square.column * width - 180, square.row * height - 90
    return Box(west, south, west + width, south + height)


@lru_cache(maxsize=4096)
def _ancestors(square: Square, coarsest: int) -> tuple[Square, ...]:
    return tuple(square.ancestor(level) for level in range(square.level, coarsest - 1, -1))


@lru_cache(maxsize=4096)
def _children(square: Square) -> tuple[Square, ...]:
    level, columns = square.level + 1, _columns(square.level, square.row)
    return tuple(
        Square(level, row, square.column * across + column)
        for row in (2 * square.row, 2 * square.row + 1)
        for across in [_columns(level, row) // columns]
        for column in range(across)
    )


@lru_cache(maxsize=4096)
def _columns(level: int, row: int) -> int:
    middle = (row + 0.5) * 360 / 2**level - 90
    return 1 << max(1, round(level + log2(cos(radians(middle))) - 0.4))


def height_m(level: int) -> float:
    return 360 * METRES_PER_DEGREE / (1 << level)


def level_for(radius_m: float) -> int:
    """Return the finest level whose squares are as high as a disc of this radius."""
    return max(COARSEST_LEVEL, min(FINEST_LEVEL, floor(log2(height_m(0) / (2 * radius_m)))))


def gap_m(point: Point, box: Box) -> float:
    """Return the distance from `point` to the nearest part of `box`, 0 inside it."""
    middle, half = (box.west + box.east) / 2, (box.east - box.west) / 2
    east = wrap_longitude(point.lon - middle)
    if abs(east) <= half:
        return METRES_PER_DEGREE * max(0.0, box.south - point.lat, point.lat - box.north)
    # On the nearer meridian, the closest point is poleward of the point's own latitude.
    lat, apart = radians(point.lat), radians(abs(east) - half)
    foot = degrees(atan2(sin(lat), cos(lat) * cos(apart)))
    lon = box.east if east > 0 else box.west
    lats = [foot] if box.south <= foot <= box.north else [box.south, box.north]
    return min(distance_m(point, Point(each, lon)) for each in lats)


def squares_under(disc: Disc, level: int) -> list[Square]:
    """Return the squares of `level` that the disc touches."""
    centre, reach_m = disc.centre, disc.radius_m + 1  # For rounding.
    height, arc = 360 / 2**level, reach_m / EARTH_RADIUS_M
    south, north = centre.lat - degrees(arc), centre.lat + degrees(arc)
    if south <= -90 or north >= 90:
        half_width = 180.0
    else:
        half_width = degrees(asin(min(1.0, sin(arc) / cos(radians(centre.lat)))))
    squares = []
    for row in range(
        max(0, floor((south + 90) / height)),
        min(2 ** (level - 1), floor((north + 90) / height) + 1),
    ):
        columns = _columns(level, row)
        first = floor((centre.lon - half_width + 180) / 360 * columns)
        last = floor((centre.lon + half_width + 180) / 360 * columns)
        squares += [
            Square(level, row, column % columns)
            for column in range(first, min(last + 1, first + columns))
        ]
    return [square for square in squares if gap_m(centre, square.box) <= reach_m]


def holes(
    square: Square, held: Callable[[Square], bool], divided: Callable[[Square], bool]
) -> Iterator[Square]:
    """Yield the parts of `square` that are not held. `divided` means that some smaller part is."""
    if held(square):
        return
    if divided(square):
        for child in square.children():
            yield from holes(child, held, divided)
    else:
        yield square
