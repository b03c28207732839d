"""The fixed grid of points at which a point service is asked, the same for every network."""

from collections.abc import Sequence
from math import ceil, floor

from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Box, Point
from kdpnode.wire.limits import REGION_LEVEL

STEPS_PER_DEGREE = 20  # 0.05°, or 5.6 km from south to north.
# For one region. Open-Meteo allows an address 10,000, and one keeper may serve several regions.
MAX_DAILY_CALLS = 2_900  # In any 24 hours.
_EARLIEST_SHARE = 0.94  # Of its period, before which no point is asked for again.
MAX_SHARED_PERIOD_S = 12 * 3600  # Leaving calls to a neighbour stretches a period no further.


def grid_points(box: Box) -> list[Point]:
    """Return the points in `box`, but for those on its north and east edges."""
    rows, columns = _steps(box)
    return [Point(y / STEPS_PER_DEGREE, x / STEPS_PER_DEGREE) for y in rows for x in columns]


def nearest_grid_point(position: Point) -> Point:
    column = round(position.lon * STEPS_PER_DEGREE) % (360 * STEPS_PER_DEGREE)
    lon = (column - 360 * STEPS_PER_DEGREE * (column >= 180 * STEPS_PER_DEGREE)) / STEPS_PER_DEGREE
    row = min(round(position.lat * STEPS_PER_DEGREE), 90 * STEPS_PER_DEGREE - 1)
    return Point(row / STEPS_PER_DEGREE, lon)


def count_points(box: Box) -> int:
    rows, columns = _steps(box)
    return len(rows) * len(columns)


def min_period_s(boxes: Sequence[Box]) -> float:
    """Return how long one round of a region's boxes must last to stay within the daily calls.

    Boxes at its border may be part of a city that lies in two regions, or four. They share.
    """
    if not boxes:
        return 0.0
    region = Square.at(Point(boxes[0].south, boxes[0].west), REGION_LEVEL).box
    across = any(box.west == region.west or box.east == region.east for box in boxes)
    along = any(box.south == region.south or box.north == region.north for box in boxes)
    calls = sum(map(count_points, boxes))
    shared_s = _period_s(calls * (1 + across) * (1 + along))
    return max(_period_s(calls), min(shared_s, MAX_SHARED_PERIOD_S))


def _period_s(calls: int) -> float:
    """A round comes all at once, so a day has room only for whole ones."""
    rounds = MAX_DAILY_CALLS / max(calls, 1)
    return 86_400 / (floor(rounds) or rounds) / _EARLIEST_SHARE


def _steps(box: Box) -> tuple[range, range]:
    west, south, east, north = (
        ceil(edge * STEPS_PER_DEGREE) for edge in (box.west, box.south, box.east, box.north)
    )
    return range(south, north), range(west, east)
