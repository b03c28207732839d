"""Cut the ground into cells of about equal sides, at borders that only a key's holder knows."""

import hmac
import struct
from math import ceil, cos, floor, radians
from typing import TypeAlias

from kdpnode.geometry.noise import Draw
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Box, Point, wrap_longitude

Cell: TypeAlias = tuple[int, int]  # Row and column.


class SecretGrid:
    def __init__(self, key: bytes, side_m: float) -> None:
        self._key = key
        self._height = side_m / METRES_PER_DEGREE
        self._row_shift = self._uniforms(b"rows", 0, 0)[0]

    def cell_of(self, point: Point) -> Cell:
        row = floor(point.lat / self._height - self._row_shift)
        columns, shift = self._columns(row)
        return row, floor(point.lon / 360 * columns - shift) % columns

    def box(self, cell: Cell) -> Box:
        """Return the cell's extent, whose longitudes may run past 180."""
        row, column = cell
        columns, shift = self._columns(row)
        south, north = self._latitudes(row)
        west = (column + shift) * 360 / columns
        return Box(west, south, west + 360 / columns, north)

    def centre(self, cell: Cell) -> Point:
        box = self.box(cell)
        return Point((box.south + box.north) / 2, wrap_longitude((box.west + box.east) / 2))

    def draw(self, cell: Cell) -> Draw:
        return self._uniforms(b"draw", *cell)

    def _latitudes(self, row: int) -> tuple[float, float]:
        south = (row + self._row_shift) * self._height
        return min(90, max(-90, south)), min(90, max(-90, south + self._height))

    def _columns(self, row: int) -> tuple[int, float]:
        """Return how many cells the row has, none wider than high, and its secret shift."""
        south, north = self._latitudes(row)
        widest = cos(radians(max(south, min(north, 0))))
        return max(1, ceil(360 * widest / self._height)), self._uniforms(b"cols", row, 0)[0]

    def _uniforms(self, purpose: bytes, row: int, column: int) -> tuple[float, float]:
        digest = hmac.digest(self._key, purpose + struct.pack(">qq", row, column), "sha256")
        first, second = struct.unpack_from(">QQ", digest)
        return (first >> 11) / 2**53, (second >> 11) / 2**53
