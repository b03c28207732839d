"""A month of one person's fixes, one a second, in metres east and north of the home."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from kdpnode.lab.data.hourly import DAY_S, HOUR_S
from kdpnode.lab.system import Floats

JITTER_M = 30.0  # The standard deviation on each axis, drawn anew for every fix.
ON_FOOT_M_PER_S = 1.4
BY_CAR_M_PER_S = 10.0
COMMUTE_BLOCKS = 20
STREETS = 11  # Each way, in the square that a walker covers.
AWAY_S = 9 * HOUR_S


class Outing(NamedTuple):
    """The corners of the way out and of the way back."""

    out: Floats
    back: Floats
    speed_m_per_s: float = ON_FOOT_M_PER_S


Outings: TypeAlias = Callable[[int], Outing]  # Given the day.
_HOME = np.zeros((1, 2))


def stays_in(rng: Generator) -> Outings:
    return lambda day: Outing(_HOME, _HOME)


def commutes(rng: Generator, length_m: float = 2000) -> Outings:
    """Two ways to work through a grid of streets, each turning at random."""
    east = int(rng.integers(4, COMMUTE_BLOCKS - 3))
    steps = np.repeat(np.eye(2), [east, COMMUTE_BLOCKS - east], axis=0) * length_m / COMMUTE_BLOCKS
    routes = [np.vstack([[0, 0], rng.permutation(steps).cumsum(axis=0)]) for _ in range(2)]
    return _either(routes, length_m, rng)


def commutes_straight(rng: Generator, length_m: float = 2000) -> Outings:
    """Two ways to work that leave home along straight roads, one east and one north."""
    far_m = length_m / 2
    routes = [np.array([[0, 0], bend, [far_m, far_m]]) for bend in ([far_m, 0], [0, far_m])]
    return _either(routes, length_m, rng)


def _either(routes: list[Floats], length_m: float, rng: Generator) -> Outings:
    speed = ON_FOOT_M_PER_S if length_m <= 5000 else BY_CAR_M_PER_S
    return lambda day: Outing(routes[rng.integers(2)], routes[rng.integers(2)][::-1], speed)


def walks(rng: Generator, within_m: float = 500) -> Outings:
    """One street of a grid a day, from end to end, in a square that is centred on the home."""
    streets = [
        np.array([[0, 0], [0, at], [-within_m, at], [within_m, at], [0, at], [0, 0]])[:, axes]
        for at in np.linspace(-within_m, within_m, STREETS)
        for axes in ([0, 1], [1, 0])
    ]
    order = rng.permutation(len(streets))
    return lambda day: Outing(streets[order[day % len(streets)]], _HOME)


HABITS: dict[str, Callable[[Generator], Outings]] = {
    "stays in": stays_in,
    "commutes 2 km by two routes": commutes,
    "commutes 2 km along two straight roads": commutes_straight,
    "walks the streets within 500 m": walks,
    "commutes 20 km by two routes": partial(commutes, length_m=20_000),
    "commutes 20 km along two straight roads": partial(commutes_straight, length_m=20_000),
    "walks the streets within 2 km": partial(walks, within_m=2000),
    "walks the streets within 5 km": partial(walks, within_m=5000),
}


def day_of_fixes(outing: Outing, rng: Generator) -> Floats:
    """Return a day's fixes, shaped (seconds, 2). Half of the time at home comes first."""
    out, back = (_along(way, outing.speed_m_per_s) for way in (outing.out, outing.back))
    start = rng.integers(len(_jitter()) - DAY_S)
    fixes = _jitter()[start : start + DAY_S] * JITTER_M
    leaves_s = (DAY_S - AWAY_S - len(out) - len(back)) // 2
    arrives_s = leaves_s + len(out)
    fixes[leaves_s:arrives_s] += out
    fixes[arrives_s : arrives_s + AWAY_S] += outing.out[-1]
    fixes[arrives_s + AWAY_S : arrives_s + AWAY_S + len(back)] += back
    return fixes


@cache
def _jitter() -> Floats:
    """Each day takes a random stretch of this month of noise, which is cheaper than drawing it."""
    return np.asfortranarray(np.random.default_rng(0).standard_normal((31 * DAY_S, 2)))


def _along(corners: Floats, speed_m_per_s: float) -> Floats:
    gone_m = np.concatenate([[0], np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()])
    at_m = np.arange(0, gone_m[-1], speed_m_per_s)
    return np.column_stack([np.interp(at_m, gone_m, axis) for axis in corners.T])
