"""Read a table of device positions."""

from pathlib import Path

from kdpnode.files.reading import read_text
from kdpnode.files.table import parse_table
from kdpnode.geometry.sphere import Point
from kdpnode.geometry.text import NO_POSITION


def read_devices(path: Path | str) -> list[Point]:
    """Return one point for each row of a CSV with `lat` and `lon`, in the file's order."""
    path = Path(path)
    table = parse_table(read_text(path), path, ["lat", "lon"])
    points = table.points()
    if Point(0, 0) in points:
        raise table.error(points.index(Point(0, 0)), NO_POSITION)
    return points
