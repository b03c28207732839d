"""How well can a home be found from a month of anchors?

Peers and the provider see nothing of a position but its anchor, so the fixes go straight to the
node's `Anchors`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import product
from math import cos, radians
from statistics import median
from typing import NamedTuple

import numpy as np

from kdpnode.files.city import CENTRE
from kdpnode.geometry.noise import Draw, blended, noised
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, wrap_longitude
from kdpnode.identity.charter import DISTRICT_SHARE
from kdpnode.lab.attacks.home import ESTIMATORS
from kdpnode.lab.attacks.timing import Flags
from kdpnode.lab.data import walks
from kdpnode.lab.estimates import chance_of, median_of
from kdpnode.lab.results import Findings, Home
from kdpnode.lab.system import Floats
from kdpnode.privacy.anchor import FIXES_TO_LEAVE, Anchors, hold_m

DAYS = 30
NIGHT_S = 3 * 3600  # On each side of midnight. Everyone is at home then.

_ORIGIN = np.array([CENTRE.lon, CENTRE.lat])
_METRES = METRES_PER_DEGREE * np.array([cos(radians(CENTRE.lat)), 1])


def point_at(east_north_m: Floats) -> Point:
    lon, lat = (_ORIGIN + east_north_m / _METRES).tolist()
    return Point(lat, lon)


def _metres(lon: float, lat: float) -> Floats:
    return np.asarray((np.array([wrap_longitude(lon), lat]) - _ORIGIN) * _METRES)


class FastAnchors(Anchors):
    """Skips the fixes that can change nothing. A month has 2.6 million."""

    def __init__(self, secret: bytes, radius_m: float) -> None:
        super().__init__(secret, b"lab", radius_m, None)
        self.grid.box = cache(self.grid.box)  # type: ignore[method-assign]
        self.grid.centre = cache(self.grid.centre)  # type: ignore[method-assign]

    def shown(self, fixes: Floats) -> Iterator[tuple[int, Point]]:
        """Yield each second at which a cell is entered, and its anchor."""
        second: int | None = 0
        anchor = self.anchor_for(point_at(fixes[0]))
        while second is not None:
            yield second, anchor
            second, anchor = self._next_cell(fixes, second + 1, anchor)

    def shared_noise_m(self) -> Floats:
        """Return the mean noise of the cells in the present district."""
        assert self.cell is not None
        return _mean_noise_m(self.shared_draw(self.cell), self._radius_m)

    def _next_cell(self, fixes: Floats, first: int, anchor: Point) -> tuple[int | None, Point]:
        cell, start, window = self.cell, first, 256
        assert cell is not None
        box = self.grid.box(cell)
        low, high = _metres(box.west, box.south), _metres(box.east, box.north)
        centre, half = (low + high) / 2, (high - low) / 2
        while start < len(fixes):
            begin = max(first, start - FIXES_TO_LEAVE)
            leaving = self._may_leave(fixes[begin : start + window], centre, half)
            for last in (np.flatnonzero(leaving[start - begin :]) + start).tolist():
                self.anchor_for(point_at(centre))  # Ends any run, as a skipped fix would have.
                for second in range(max(first, last + 1 - FIXES_TO_LEAVE), last + 1):
                    anchor = self.anchor_for(point_at(fixes[second]))
                    if self.cell != cell:
                        return second, anchor
            start, window = start + window, min(4 * window, 16_384)
        return None, anchor

    def _may_leave(self, fixes: Floats, centre: Floats, half: Floats) -> Flags:
        """A metre too wary, since this map is flat. The real rule has the last word."""

        def beyond(east: Floats, north: Floats) -> tuple[Flags, Flags]:
            outside = np.maximum(east - half[0], 0) ** 2 + np.maximum(north - half[1], 0) ** 2
            too_far = east * east + north * north > (hold_m(self._radius_m) - 1) ** 2
            return outside > (self._radius_m / 2 - 1) ** 2, too_far

        offsets = np.abs(fixes - centre)
        if not any(beyond(*offsets.max(axis=0))):
            return np.zeros(len(fixes), dtype=bool)
        far, too_far = beyond(*offsets.T)
        runs = far.copy()
        for shift in range(1, FIXES_TO_LEAVE):
            runs[shift:] &= far[:-shift]
        return runs | too_far


@lru_cache(maxsize=16)
def _mean_noise_m(shared: Draw, privacy_radius_m: float) -> Floats:
    steps = ((np.arange(24) + 0.5) / 24).tolist()
    draws = (blended(own, shared, DISTRICT_SHARE) for own in product(steps, steps))
    ends = [noised(CENTRE, privacy_radius_m, *draw) for draw in draws]
    return np.asarray(np.mean([_metres(end.lon, end.lat) for end in ends], axis=0))


class Month(NamedTuple):
    """A row for each anchor that was shown."""

    spots: Floats
    nights_s: Floats  # For how long at night.
    shared_noise_m: Floats


def month_of_anchors(habit: str, number: int, radius_m: float, seed: int) -> Month:
    rng = np.random.default_rng([seed % 2**32, number])
    anchors = FastAnchors(rng.bytes(32), radius_m)
    outings, seconds, shared_m = walks.HABITS[habit](rng), Counter[Point](), {}
    for day in range(DAYS):
        fixes, changes = walks.day_of_fixes(outings(day), rng), []
        for second, anchor in anchors.shown(fixes):
            changes.append((second, anchor))
            if anchor not in shared_m:
                shared_m[anchor] = anchors.shared_noise_m()
        ends = [second for second, _ in changes[1:]] + [len(fixes)]
        for (start, anchor), end in zip(changes, ends, strict=True):
            seconds[anchor] += max(0, min(end, NIGHT_S) - start)
            seconds[anchor] += max(0, end - max(start, len(fixes) - NIGHT_S))
    return Month(
        np.array([_metres(anchor.lon, anchor.lat) for anchor in seconds]),
        np.array(list(seconds.values()), dtype=float),
        np.array([shared_m[anchor] for anchor in seconds]),
    )


def find_homes(homes: int, radius_m: float, seed: int, tick: Callable[[], None]) -> Findings:
    """The best estimator is picked afterwards, which can only favour the attacker."""
    found = []
    for habit in walks.HABITS:
        months = [month_of_anchors(habit, number, radius_m, seed) for number in range(homes)]
        errors_m = _errors_m([(month.spots, month.nights_s) for month in months], radius_m)
        told = _errors_m([(m.spots - m.shared_noise_m, m.nights_s) for m in months], radius_m)
        best = min(errors_m, key=lambda name: median(errors_m[name]))
        found.append(
            Home(
                habit=habit,
                best=best,
                within_r=chance_of([float(error_m < radius_m) for error_m in errors_m[best]]),
                error_m=median_of(errors_m[best]),
                told_m=median_of(min(told.values(), key=median)),
            )
        )
        tick()
    return Findings(homes=found)


def _errors_m(months: list[tuple[Floats, Floats]], radius_m: float) -> dict[str, list[float]]:
    return {
        name: [
            radius_m * float(np.linalg.norm(estimate(spots / radius_m, nights_s)))
            for spots, nights_s in months
        ]
        for name, estimate in ESTIMATORS.items()
    }
