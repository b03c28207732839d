"""Reduce a track to what the lab needs of each hour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdpnode.files.tracks import Track
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, distance_m

HOUR_S = 3600
DAY_S = 24 * HOUR_S
WEEK_HOURS = 7 * 24

# A user rests on staying this close to one spot for this long. A silent device stays put.
REST_RADIUS_M = 200
REST_S = 900
_TICK_S = 300


class Hours(NamedTuple):
    """One user's columns of a Population."""

    lats: NDArray[np.float64]
    lons: NDArray[np.float64]
    online: NDArray[np.bool_]
    arrived: NDArray[np.bool_]


def hours_online(track: Track, start_s: float, hours: int) -> NDArray[np.bool_]:
    return np.diff(np.searchsorted(track.times_s, start_s + HOUR_S * np.arange(hours + 1))) > 0


def by_hour(track: Track, start_s: float, hours: int) -> Hours:
    latest = _latest_before(track, start_s + HOUR_S * np.arange(1, hours + 1))
    return Hours(
        track.lats[latest],
        track.lons[latest],
        hours_online(track, start_s, hours),
        _arrivals(track, start_s, hours),
    )


def while_online(columns: Hours, hours: int) -> Hours:
    """Keep only the hours with a fix, and repeat them until there are `hours`."""
    kept = np.resize(np.flatnonzero(columns.online), hours)
    return Hours._make(column[kept] for column in columns)


def _latest_before(track: Track, times_s: NDArray[np.floating | np.integer]) -> NDArray[np.intp]:
    return np.maximum(np.searchsorted(track.times_s, times_s) - 1, 0)


def _arrivals(track: Track, start_s: float, hours: int) -> NDArray[np.bool_]:
    ticks, ahead = hours * HOUR_S // _TICK_S + 1, REST_S // _TICK_S
    latest = _latest_before(track, start_s + _TICK_S * np.arange(ticks + ahead))
    lats, lons = track.lats[latest], track.lons[latest]
    resting = np.ones(ticks, dtype=bool)
    for n in range(1, ahead + 1):
        north = lats[n : n + ticks] - lats[:ticks]
        east = (lons[n : n + ticks] - lons[:ticks] + 180) % 360 - 180
        moved_m = METRES_PER_DEGREE * np.hypot(north, east * np.cos(np.radians(lats[:ticks])))
        resting &= moved_m <= REST_RADIUS_M

    arrived = np.zeros(hours, dtype=bool)
    last_rest = Point(float(lats[0]), float(lons[0]))
    for tick in np.flatnonzero(resting[1:] & ~resting[:-1]) + 1:
        here = Point(float(lats[tick]), float(lons[tick]))
        if distance_m(here, last_rest) > REST_RADIUS_M:
            arrived[int(track.times_s[latest[tick]] - start_s) // HOUR_S] = True
            last_rest = here
    return arrived
