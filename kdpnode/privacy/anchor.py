"""Turn positions into the anchor that a device shows its peers.

The ground is cut into cells about 2r across, on a grid that only the device knows. Each cell
has one anchor for ever, so no number of looks at it can be averaged. The cells of one district
share a part of their noise, so averaging their anchors does not remove it either.
"""

import hmac
import struct
from functools import lru_cache
from math import ceil, cos, radians, sqrt

from kdpnode.geometry.noise import Draw, blended, cutoff_m, noised
from kdpnode.geometry.sphere import Box, Point, distance_m, wrap_longitude
from kdpnode.identity.charter import DISTRICT_SHARE
from kdpnode.privacy.grid import Cell, SecretGrid

ROUNDING_M = 11.0  # The most that rounding moves an anchor.
# Fixes in a row that must lie r/2 outside a cell before the device has left it. One would do for
# the margin, but then a receiver's jitter would show where the border runs.
FIXES_TO_LEAVE = 5
DISTRICT_CELLS = 32  # Across. Few neighbourhoods then straddle a border.


def hold_m(privacy_radius_m: float) -> float:
    """Return how far from its cell's centre a device can be."""
    return 1.5 * sqrt(2) * privacy_radius_m


def margin_m(privacy_radius_m: float) -> float:
    """Return how far from its anchor a device can be."""
    return float(ceil(hold_m(privacy_radius_m) + cutoff_m(privacy_radius_m) + ROUNDING_M))


class Anchors:
    def __init__(
        self,
        secret: bytes,
        network: bytes,
        privacy_radius_m: float,
        cell: Cell | None,
        district_share: float = DISTRICT_SHARE,
    ) -> None:
        self.cell = cell
        self._secret, self._network = secret, network
        self._use(privacy_radius_m, district_share)

    def set_radius(self, privacy_radius_m: float, district_share: float) -> None:
        if privacy_radius_m != self._radius_m:
            self.cell = None
            self._use(privacy_radius_m, district_share)

    def _use(self, privacy_radius_m: float, district_share: float) -> None:
        self._radius_m, self._district_share = privacy_radius_m, district_share
        # Another network or radius gets unrelated grids and unrelated draws.
        salt = self._network + struct.pack(">d", privacy_radius_m)
        key = hmac.digest(self._secret, salt, "sha256")
        side_m = 2 * privacy_radius_m
        self.grid = SecretGrid(key, side_m)
        self._districts = SecretGrid(
            hmac.digest(key, b"districts", "sha256"), DISTRICT_CELLS * side_m
        )
        self._fixes_outside = 0
        self._last_fix: Point | None = None
        self._anchor_of = lru_cache(maxsize=16)(self._draw_anchor)

    def anchor_for(self, position: Point) -> Point:
        """Take the next fix, and return the anchor to show."""
        if self.cell is None or self._has_left(self.cell, position):
            self.cell, self._fixes_outside = self.grid.cell_of(position), 0
        return self._anchor_of(self.cell)

    def anchor_at(self, point: Point) -> Point:
        """Return the anchor that the device would show on arriving at `point`."""
        return self._anchor_of(self.grid.cell_of(point))

    def _draw_anchor(self, cell: Cell) -> Point:
        draw = blended(self.grid.draw(cell), self.shared_draw(cell), self._district_share)
        return _rounded(noised(self.grid.centre(cell), self._radius_m, *draw))

    def shared_draw(self, cell: Cell) -> Draw:
        return self._districts.draw(self._districts.cell_of(self.grid.centre(cell)))

    def _has_left(self, cell: Cell, position: Point) -> bool:
        nearest = _nearest_in(self.grid.box(cell), position)
        outside = distance_m(position, nearest) > self._radius_m / 2
        if position != self._last_fix:  # The same fix again is no news.
            self._fixes_outside = self._fixes_outside + 1 if outside else 0
        self._last_fix = position
        too_far = distance_m(position, self.grid.centre(cell)) > hold_m(self._radius_m)
        return too_far or self._fixes_outside >= FIXES_TO_LEAVE


def _nearest_in(box: Box, point: Point) -> Point:
    middle, half = (box.west + box.east) / 2, (box.east - box.west) / 2
    east = max(-half, min(half, wrap_longitude(point.lon - middle)))
    return Point(max(box.south, min(box.north, point.lat)), wrap_longitude(middle + east))


def _rounded(point: Point) -> Point:
    """Snap to about 10 m, since a float's last digits could betray the centre it came from."""
    lat = round(point.lat, 4)
    step = 1e-4 * min(round(1 / max(cos(radians(lat)), 1e-9)), 900_000)
    return Point(lat, round(wrap_longitude(round(point.lon / step) * step), 4))
