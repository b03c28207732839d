"""Read a table of where people were, and when."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kdpnode.errors import BadInput
from kdpnode.files.reading import read_text
from kdpnode.files.table import parse_table
from kdpnode.files.times import parse_times_s
from kdpnode.geometry.sphere import Point
from kdpnode.geometry.text import NO_POSITION


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """One user's fixes, in time order. Times are seconds since 1970."""

    times_s: NDArray[np.float64]
    lats: NDArray[np.float64]
    lons: NDArray[np.float64]

    @classmethod
    def of(cls, fixes: NDArray[np.float64]) -> Self:
        """Order rows of (time, latitude, longitude). Of those with one time, the last counts."""
        _, rows = np.unique(fixes[::-1, 0], return_index=True)
        return cls(*np.ascontiguousarray(fixes[::-1][rows].T))

    def at(self, time_s: float) -> Point:
        """Return the last fix up to `time_s`, or the first if the track has not begun."""
        index = max(0, int(np.searchsorted(self.times_s, time_s, side="right")) - 1)
        return Point(float(self.lats[index]), float(self.lons[index]))


def read_tracks(path: Path | str) -> dict[str, Track]:
    """Read a CSV with `user`, `time`, `lat` and `lon`. Users keep the file's order."""
    path = Path(path)
    table = parse_table(read_text(path), path, ["user", "time", "lat", "lon"])
    points, rows_of = table.points(), defaultdict(list)
    for row, user in enumerate(table.columns["user"]):
        if not user:
            raise table.error(row, "the user is empty")
        if points[row].lat or points[row].lon:  # Trackers log 0,0 while they have no fix.
            rows_of[user].append(row)
    if not rows_of:
        raise BadInput(f"{path} has no fix: {NO_POSITION}")
    lats, lons = [point.lat for point in points], [point.lon for point in points]
    fixes = np.column_stack([parse_times_s(table, "time"), lats, lons])
    return {user: Track.of(fixes[rows]) for user, rows in rows_of.items()}
