"""How well can a home be found from a month of anchors?

Peers and the provider see nothing of a position but its anchor, so the fixes go straight to the
node's `Anchors`. `repeats` checks that claim with real queries.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import product
from math import cos, radians
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kdpnode.files.city import CENTRE
from kdpnode.geometry.noise import Draw, blended, noised
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, wrap_longitude
from kdpnode.lab import walks
from kdpnode.lab.scores import Estimate, median_of
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Floats
from kdpnode.privacy.anchor import DISTRICT_SHARE, FIXES_TO_LEAVE, Anchors, hold_m

DAYS = 30
HABITS = {
    "stays in": walks.stays_in,
    "commutes by two routes": walks.commutes,
    "commutes along two straight roads": walks.commutes_straight,
    "walks every street within 500 m": walks.walks_every_street,
}

_ORIGIN = np.array([CENTRE.lon, CENTRE.lat])
_METRES = METRES_PER_DEGREE * np.array([cos(radians(CENTRE.lat)), 1])


class HomeEstimate(Struct, kw_only=True):
    habit: str
    best: str  # The estimator with the least median error.
    error_m: Estimate
    # The same for an attacker that is told the noise which each district's places share. One
    # that has seen the device at many of those places comes near this.
    told_m: Estimate
    by_estimator_m: dict[str, float]


def point_at(east_north_m: Floats) -> Point:
    lon, lat = (_ORIGIN + east_north_m / _METRES).tolist()
    return Point(lat, lon)


def _metres(lon: float, lat: float) -> Floats:
    return np.asarray((np.array([wrap_longitude(lon), lat]) - _ORIGIN) * _METRES)


class FastAnchors(Anchors):
    """Skips the fixes that can change nothing. A month has 2.6 million."""

    def shown(self, fixes: Floats) -> Iterator[tuple[int, Point]]:
        """Yield each second at which a place is entered, and its anchor."""
        second: int | None = 0
        anchor = self.anchor_for(point_at(fixes[0]))
        while second is not None:
            yield second, anchor
            second, anchor = self._next_place(fixes, second + 1, anchor)

    def shared_noise_m(self) -> Floats:
        """Return the mean noise of the places in the present district."""
        assert self.place is not None
        return _mean_noise_m(self.shared_draw(self.place), self._radius_m)

    def _next_place(self, fixes: Floats, first: int, anchor: Point) -> tuple[int | None, Point]:
        place, start, window = self.place, first, 256
        assert place is not None
        box = self.places.box(place)
        low, high = _metres(box.west, box.south), _metres(box.east, box.north)
        centre, half = (low + high) / 2, (high - low) / 2
        while start < len(fixes):
            begin = max(first, start - FIXES_TO_LEAVE)
            east, north = (np.abs(fixes[begin : start + window, n] - centre[n]) for n in (0, 1))
            # A metre too wary, since this map is flat. The real rule has the last word.
            outside = np.maximum(east - half[0], 0) ** 2 + np.maximum(north - half[1], 0) ** 2
            far = outside > (self._radius_m / 2 - 1) ** 2
            runs = np.convolve(far, np.ones(FIXES_TO_LEAVE))[: len(far)] == FIXES_TO_LEAVE
            leaving = runs | (east * east + north * north > (hold_m(self._radius_m) - 1) ** 2)
            for last in (np.flatnonzero(leaving[start - begin :]) + start).tolist():
                self.anchor_for(point_at(centre))  # Ends any run, as a skipped fix would have.
                for second in range(max(first, last + 1 - FIXES_TO_LEAVE), last + 1):
                    anchor = self.anchor_for(point_at(fixes[second]))
                    if self.place != place:
                        return second, anchor
            start, window = start + window, min(4 * window, 16_384)
        return None, anchor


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


def month_of_anchors(habit: str, number: int, settings: Settings, seed: int) -> Month:
    rng = np.random.default_rng([seed % 2**32, number])
    anchors = FastAnchors(rng.bytes(32), b"lab", settings.privacy_radius_m, None)
    outings, seconds, shared_m = HABITS[habit](rng), Counter[Point](), {}
    for day in range(DAYS):
        fixes, changes = walks.day_of_fixes(*outings(day), rng), []
        for second, anchor in anchors.shown(fixes):
            changes.append((second, anchor))
            if anchor not in shared_m:
                shared_m[anchor] = anchors.shared_noise_m()
        ends = [second for second, _ in changes[1:]] + [len(fixes)]
        night_s = (len(fixes) - walks.AWAY_S) // 3
        for (start, anchor), end in zip(changes, ends, strict=True):
            seconds[anchor] += max(0, min(end, night_s) - start)
            seconds[anchor] += max(0, end - max(start, len(fixes) - night_s))
    return Month(
        np.array([_metres(anchor.lon, anchor.lat) for anchor in seconds]),
        np.array(list(seconds.values()), dtype=float),
        np.array([shared_m[anchor] for anchor in seconds]),
    )


def _by_night(spots: Floats, nights_s: Floats, power: float) -> Floats:
    """Average the anchors shown at night, weighted by a power of their time."""
    weights = np.where(nights_s > 0, nights_s**power, 0)
    return np.asarray(np.average(spots, axis=0, weights=weights))


def _nearby(spots: Floats, nights_s: Floats, width_m: float) -> Floats:
    """Average all anchors, weighted by their nearness to those of the night."""
    start = _by_night(spots, nights_s, 0.25)
    weights = np.exp(-((spots - start) ** 2).sum(axis=1) / (2 * width_m**2)) + 1e-12
    return np.asarray(np.average(spots, axis=0, weights=weights))


def _halfway(spots: Floats, nights_s: Floats) -> Floats:
    return (_by_night(spots, nights_s, 0.25) + _nearby(spots, nights_s, 200)) / 2


def _crossroads(spots: Floats, nights_s: Floats) -> Floats:
    """Knowing that one road leaves east and one north, fit each, and take where they cross."""
    guess = _by_night(spots, nights_s, 0.25)
    for _ in range(3):
        off = spots - guess
        # The road to the north fixes the east coordinate, and the other way round.
        on_road = (np.abs(off) < 300) & (off[:, ::-1] > np.abs(off)) & (off[:, ::-1] < 850)
        on_road |= (nights_s > 0)[:, None]
        guess = (spots * on_road).sum(axis=0) / on_road.sum(axis=0)
    return guess


ESTIMATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "longest at night": partial(_by_night, power=16),
    "mean of the night, by time": partial(_by_night, power=1),
    "mean of the night, by the fourth root of time": partial(_by_night, power=0.25),
    "mean of the night": partial(_by_night, power=0),
    **{f"mean within {m} m": partial(_nearby, width_m=m) for m in (150, 300, 600)},
    "night and nearby, halfway": _halfway,
    "mean of all": partial(_nearby, width_m=1e9),
    "where two known roads cross": _crossroads,
}


def find_homes(
    homes: int, settings: Settings, seed: int, tick: Callable[[], None]
) -> list[HomeEstimate]:
    """The best estimator is picked afterwards, which can only favour the attacker."""
    found = []
    for habit in HABITS:
        months = [month_of_anchors(habit, number, settings, seed) for number in range(homes)]
        errors_m = _errors_m([(month.spots, month.nights_s) for month in months])
        told_m = _errors_m([(m.spots - m.shared_noise_m, m.nights_s) for m in months])
        best = min(errors_m, key=lambda name: errors_m[name].value)
        found.append(
            HomeEstimate(
                habit=habit,
                best=best,
                error_m=errors_m[best],
                told_m=min(told_m.values(), key=lambda error_m: error_m.value),
                by_estimator_m={name: round(each.value, 1) for name, each in errors_m.items()},
            )
        )
        tick()
    return found


def _errors_m(months: list[tuple[Floats, Floats]]) -> dict[str, Estimate]:
    return {
        name: median_of([float(np.linalg.norm(estimate(*month))) for month in months])
        for name, estimate in ESTIMATORS.items()
    }
