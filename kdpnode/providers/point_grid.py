"""The fixed grid of points at which a point service is asked, the same for every network."""

from collections.abc import Iterable
from math import ceil

from kdpnode.geometry.sphere import Box, Point

STEPS_PER_DEGREE = 20  # 0.05°, or 5.6 km from south to north.
# For one region. Open-Meteo allows an address 10,000, and one keeper may serve several regions.
MAX_DAILY_CALLS = 2_500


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


def min_period_s(boxes: Iterable[Box]) -> float:
    """Return how long one round of these boxes must last to stay within the daily calls."""
    return 86_400 * sum(map(count_points, boxes)) / MAX_DAILY_CALLS


def _steps(box: Box) -> tuple[range, range]:
    west, south, east, north = (
        ceil(edge * STEPS_PER_DEGREE) for edge in (box.west, box.south, box.east, box.north)
    )
    return range(south, north), range(west, east)
